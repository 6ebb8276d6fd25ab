"""Esmaeilpour et al.'s attack with a Cramér distance penalty."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from earguard.attacks.two_stage import TwoStageAttack
from earguard.audio import Audio

_BIN_COUNT = 4096


class Cipm(TwoStageAttack):
    """An attack that reaches the target, and then restores the carrier's amplitude distribution.

    Based on "Towards Robust Speech-to-Text Adversarial Attack" (2021), which uses no EOT over room impulse responses.
    Applying the distance to the distributions of sample values is this implementation's interpretation of the paper.
    """

    def create_penalty(self, carrier: Audio) -> Callable[[Tensor], Tensor]:
        return partial(compute_cramer_distance, torch.tensor(carrier))


def compute_cramer_distance(carrier: Tensor, perturbation: Tensor) -> Tensor:
    """Return the integrated squared difference between the amplitude CDFs of the carrier and the perturbed carrier.

    Both arguments have shape (samples,). The result is a scalar in units of amplitude.
    """
    max_amplitude = 2 * float(carrier.abs().max())
    bin_width = 2 * max_amplitude / _BIN_COUNT
    cdf_difference = _compute_cdf(carrier + perturbation, max_amplitude) - _compute_cdf(carrier, max_amplitude)
    return cdf_difference.square().sum() * bin_width


def _compute_cdf(samples: Tensor, max_amplitude: float) -> Tensor:
    """Return the empirical CDF on [-max_amplitude, max_amplitude]. Linear binning makes it differentiable."""
    positions = (samples / max_amplitude + 1).clamp(0, 2) * (_BIN_COUNT / 2)
    lower_indices = positions.long()
    upper_weights = positions.frac()
    histogram = torch.zeros(_BIN_COUNT + 2)
    histogram = histogram.index_add(0, lower_indices, 1 - upper_weights)
    histogram = histogram.index_add(0, lower_indices + 1, upper_weights)
    return histogram.cumsum(0) / len(samples)
