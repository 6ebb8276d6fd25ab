"""Reduction of per-word costs to one score.

A one-sided CUSUM (Page, 1954) of the costs finds the most anomalous interval of a transcript, regardless of how much
correct text surrounds it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earguard.detectors.witness.config import CusumConfig, ScoringPlan

type WordArray = NDArray[np.float64]
"""Shape (words + 1,). The last element is for the end of the text."""


@dataclass(frozen=True)
class WordCosts:
    """The weighted costs of one scoring term."""

    costs: WordArray
    drift: WordArray
    """The cost that each word may have in a correct transcript."""
    length: float
    """The smoothed length of the text, in bytes or phonetic symbols."""

    @property
    def mean_cost(self) -> float:
        """The cost per unit of length. It exposes a short wrong sentence that has no single costly interval."""
        return float(self.costs.sum() / self.length)


def compute_cusum(terms: Sequence[WordCosts], boundary_bonus: float, config: CusumConfig) -> WordArray:
    """Return the one-sided CUSUM of the summed `costs - drift` of `terms` at each word.

    Args:
        terms: Costs of the same transcript.
        boundary_bonus: Added for each transcript boundary that an interval reaches.
        config: Provides the tie-break weight.
    """
    costs = np.sum([term.costs for term in terms], axis=0)
    drift = np.sum([term.drift for term in terms], axis=0)
    cumulative_cost = boundary_bonus + np.cumsum(costs - drift)
    running_minimum = np.minimum.accumulate(np.minimum(cumulative_cost, 0))
    cusum: WordArray = cumulative_cost - running_minimum + config.tie_break_weight * costs
    cusum[-1] += boundary_bonus
    return cusum


def combine_costs(plan: ScoringPlan, term_costs: Sequence[WordCosts], config: CusumConfig) -> float:
    """Return `plan.scale * max(CUSUM maximum, weighted mean cost)`. `term_costs` is parallel to `plan.terms`."""
    groups = [[costs] for costs in term_costs] if plan.has_separate_cusums else [list(term_costs)]
    cusum = np.sum([compute_cusum(group, plan.boundary_bonus, config) for group in groups], axis=0)
    weighted_mean = sum(term.mean_weight * costs.mean_cost for term, costs in zip(plan.terms, term_costs, strict=True))
    return plan.scale * max(float(cusum.max()), weighted_mean)
