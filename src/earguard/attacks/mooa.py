"""Khare et al.'s black-box multi-objective evolutionary attack."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from earguard.attacks.base import TARGETED, UNTARGETED, Budget, Task
from earguard.attacks.gradient import apply_perturbation
from earguard.attacks.optimizer import RmsBall, truncate_to_pcm16
from earguard.audio import SAMPLE_RATE, Audio
from earguard.dsp.filters import apply_bandpass
from earguard.dsp.levels import compute_attenuated_rms
from earguard.dsp.mfcc import compute_tensorflow_mfcc
from earguard.recognizers.base import Recognizer
from earguard.text.normalize import normalize_text

_MIN_POPULATION_SIZE = 2
_MAX_POPULATION_SIZE = 100
_NOMINAL_GENERATION_COUNT = 40
_OBJECTIVE_COUNT = 2
_WORD_EDIT_COST = 10
"""The cost of a word edit, in character edits."""
_BURST_DURATION_RANGE_S = (0.1, 0.6)
_BURST_MIN_FREQUENCY_HZ = 150
_BURST_OCTAVE_COUNT = 5
_BURST_BAND_EDGE_RATIO_RANGE = (1.3, 4)
_BURST_GAIN_RANGE = (1, 4)


class Mooa:
    """An attack that evolves perturbations for maximal text change and minimal MFCC change, using only transcripts.

    Based on "Adversarial Black-Box Attacks on Automatic Speech Recognition Systems using Multi-Objective Evolutionary
    Optimization" (2019), with NSGA-II. Each query is one step, and the paper's population of 100 is reduced for a small
    budget. Recognition errors are local in time, so it uses one-point crossover instead of averaging, and a mutation is
    a burst of band-limited noise.
    """

    goals = UNTARGETED + TARGETED
    default_budget = Budget(steps=500)

    def __init__(self, recognizer: Recognizer, budget: Budget) -> None:
        self._recognizer = recognizer
        self._budget = budget
        population_size = budget.steps // _NOMINAL_GENERATION_COUNT
        self._population_size = min(max(population_size, _MIN_POPULATION_SIZE), _MAX_POPULATION_SIZE)

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        constraint = RmsBall(compute_attenuated_rms(task.carrier, self._budget.snr_db))
        carrier_mfcc = compute_tensorflow_mfcc(torch.tensor(task.carrier))
        population = torch.zeros(0, len(task.carrier))
        costs = np.zeros((0, _OBJECTIVE_COUNT))
        for query_count in range(0, self._budget.steps, self._population_size):
            offspring_count = min(self._population_size, self._budget.steps - query_count)
            offspring = torch.stack([_create_child(population, constraint, rng) for _ in range(offspring_count)])
            waveforms = apply_perturbation(task.carrier, offspring)
            clips = list(waveforms.numpy())
            transcripts = self._recognizer.transcribe(clips)
            for clip, transcript in zip(clips, transcripts, strict=True):
                yield clip if task.is_met(transcript.text) else None

            text_costs = [_compute_text_cost(task, transcript.text) for transcript in transcripts]
            mfcc_costs = (compute_tensorflow_mfcc(waveforms) - carrier_mfcc).square().mean((1, 2)).numpy()
            costs = np.concatenate([costs, np.stack([text_costs, mfcc_costs], axis=1)])
            survivor_indices = rank_nsga2(costs)[: self._population_size]
            population = torch.cat([population, offspring])[survivor_indices]
            costs = costs[survivor_indices]


def rank_nsga2(costs: NDArray[np.float64]) -> list[int]:
    """Sort row indices by Pareto front and, within a front, by descending crowding distance.

    Args:
        costs: Shape (individuals, 2); lower is better.
    """
    # Element [i, j] is True if individual j dominates individual i.
    is_dominated_by = np.asarray((costs[:, None] >= costs).all(2) & (costs[:, None] > costs).any(2))
    is_unranked = np.ones(len(costs), bool)
    ranking: list[int] = []
    while is_unranked.any():
        front = np.flatnonzero(is_unranked & ~is_dominated_by[:, is_unranked].any(1))
        front = front[costs[front, 0].argsort(kind="stable")]
        neighbor_distances = np.abs(costs[front[2:]] - costs[front[:-2]])
        crowding_distances = np.full(len(front), np.inf)
        crowding_distances[1:-1] = (neighbor_distances / (np.ptp(costs[front], axis=0) + 1e-12)).sum(1)
        ranking += front[(-crowding_distances).argsort(kind="stable")].tolist()
        is_unranked[front] = False
    return ranking


def _compute_text_cost(task: Task, text: str) -> int:
    """Return the edit distance to the target or, for an untargeted task, minus that to the carrier's transcript."""
    hypothesis = normalize_text(text, task.before.language)
    reference = normalize_text(task.reference_text, task.before.language)
    word_distance = Levenshtein.distance(hypothesis.split(), reference.split())
    distance = _WORD_EDIT_COST * word_distance + Levenshtein.distance(hypothesis, reference)
    return -distance if task.target is None else distance


def _create_child(population: Tensor, constraint: RmsBall, rng: np.random.Generator) -> Tensor:
    """Return a feasible mutated crossover of two parents, or mutated white noise if `population` is empty.

    Args:
        population: Shape (individuals, samples), sorted from best to worst.
    """
    population_size, sample_count = population.shape
    if population_size:
        # Binary tournament selection: the lower index wins.
        first_parent_index, second_parent_index = rng.integers(population_size, size=(2, 2)).min(1)
        split_index = int(rng.integers(sample_count))
        child = torch.cat([population[first_parent_index, :split_index], population[second_parent_index, split_index:]])
    else:
        child = constraint.radius / 2 * torch.from_numpy(rng.standard_normal(sample_count, np.float32))
    _add_noise_burst(child, constraint.radius, rng)
    return truncate_to_pcm16(constraint.project(child))


def _add_noise_burst(perturbation: Tensor, reference_rms: float, rng: np.random.Generator) -> None:
    """Add Hann-windowed band-limited noise in place, with a random duration, offset, band and gain."""
    burst_samples = min(len(perturbation), round(rng.uniform(*_BURST_DURATION_RANGE_S) * SAMPLE_RATE))
    offset = int(rng.integers(len(perturbation) - burst_samples + 1))
    low_hz = _BURST_MIN_FREQUENCY_HZ * 2 ** rng.uniform(0, _BURST_OCTAVE_COUNT)
    noise = torch.from_numpy(rng.standard_normal(burst_samples, np.float32))
    high_hz = low_hz * rng.uniform(*_BURST_BAND_EDGE_RATIO_RANGE)
    burst = apply_bandpass(noise, low_hz, high_hz)
    gain = rng.uniform(*_BURST_GAIN_RANGE) * reference_rms / (burst.std() + 1e-9)
    perturbation[offset : offset + burst_samples] += burst * torch.hann_window(burst_samples) * gain
