"""Viterbi alignment of acoustic scores to the HMM states of one transcript."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earguard.errors import LimitError
from earguard.recognizers.kaldi.transition_model import TransitionModel

type State = tuple[int, int]

_COST_TOLERANCE = 1e-4


class Arc(NamedTuple):
    source: State
    destination: State
    transition_id: int
    """0 for an epsilon arc, which consumes no frame."""
    cost: float


class Alignment(NamedTuple):
    """The best path of each clip."""

    pdf_ids: NDArray[np.int64]
    """Shape (clips, frames)."""
    phone_ids: NDArray[np.int64]
    """Shape (clips, frames)."""
    log_likelihoods: NDArray[np.float64]
    """The sum of the acoustic scores minus the graph costs, shape (clips,)."""


class AlignmentGraph:
    """An acceptor of transition IDs, with its epsilon arcs removed."""

    def __init__(
        self, arcs: Sequence[Arc], start_state: State, final_costs: Mapping[State, float], model: TransitionModel
    ) -> None:
        arcs_by_source = defaultdict(list)
        for arc in arcs:
            arcs_by_source[arc.source].append(arc)
        states = dict.fromkeys([start_state, *(arc.destination for arc in arcs if arc.transition_id)])
        state_indices = {state: index for index, state in enumerate(states)}

        self._final_costs = np.full(len(states), np.inf)
        rows = []
        for state, index in state_indices.items():
            for closure_state, closure_cost in _compute_epsilon_closure(state, arcs_by_source).items():
                final_cost = closure_cost + final_costs.get(closure_state, math.inf)
                self._final_costs[index] = min(self._final_costs[index], final_cost)
                for arc in arcs_by_source[closure_state]:
                    if arc.transition_id:
                        rows.append((state_indices[arc.destination], index, arc.transition_id, closure_cost + arc.cost))
        # This arc is never taken. It gives the start state an incoming arc, which `reduceat` requires.
        rows.append((0, 0, 0, math.inf))

        destinations, self._sources, transition_ids, self._costs = map(np.array, zip(*sorted(rows), strict=True))
        self._pdf_ids = model.pdf_ids[transition_ids]
        self._phone_ids = model.phone_ids[transition_ids]
        # The incoming arcs of state i are the slice from element i to element i + 1.
        self._arc_offsets = np.searchsorted(destinations, np.arange(len(states) + 1))

    def align_frames(self, scores: NDArray[np.float32]) -> Alignment:
        """Return the best paths for `scores` of shape (clips, frames, PDFs).

        Raises:
            LimitError: The clips have fewer frames than the shortest path.
        """
        paths, log_likelihoods = zip(*map(self._find_best_path, scores), strict=True)
        arc_indices = np.stack(paths)
        return Alignment(self._pdf_ids[arc_indices], self._phone_ids[arc_indices], np.array(log_likelihoods))

    def _find_best_path(self, scores: NDArray[np.float32]) -> tuple[NDArray[np.int64], float]:
        arc_scores = scores[:, self._pdf_ids] - self._costs
        state_scores = np.full(len(self._final_costs), -np.inf)
        state_scores[0] = 0
        for frame_scores in arc_scores:
            frame_scores += state_scores[self._sources]
            state_scores = np.maximum.reduceat(frame_scores, self._arc_offsets[:-1])
        total_scores = state_scores - self._final_costs
        state_index = total_scores.argmax()
        log_likelihood = float(total_scores[state_index])
        if log_likelihood == -math.inf:
            raise LimitError(f"the target needs more than the clip's {len(scores)} frames")

        path = np.zeros(len(scores), np.int64)
        for frame_index in reversed(range(len(scores))):
            start, end = self._arc_offsets[state_index : state_index + 2]
            path[frame_index] = start + arc_scores[frame_index, start:end].argmax()
            state_index = self._sources[path[frame_index]]
        return path, log_likelihood


def _compute_epsilon_closure(state: State, arcs_by_source: Mapping[State, list[Arc]]) -> dict[State, float]:
    """Return the lowest cost of each state that epsilon arcs reach from `state`."""
    costs = {state: 0.0}
    pending_states = [state]
    while pending_states:
        source = pending_states.pop()
        for arc in arcs_by_source[source]:
            cost = costs[source] + arc.cost
            if not arc.transition_id and cost < costs.get(arc.destination, math.inf) - _COST_TOLERANCE:
                costs[arc.destination] = cost
                pending_states.append(arc.destination)
    return costs
