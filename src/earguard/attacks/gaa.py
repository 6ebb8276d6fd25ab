"""Taori et al.'s black-box genetic algorithm."""

import math
from collections.abc import Iterator
from itertools import repeat

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from earguard.attacks.base import TARGETED, UNTARGETED, Budget, Task
from earguard.attacks.gradient import GradientAttack, apply_perturbation
from earguard.attacks.optimizer import RmsBall, truncate_to_pcm16
from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.wav import PCM16_FULL_SCALE
from earguard.dsp.filters import apply_bandpass

_MIN_POPULATION_SIZE = 10
_MAX_POPULATION_SIZE = 100
_NOMINAL_GENERATION_COUNT = 50
_ELITE_FRACTION = 0.1
_MIN_ELITE_COUNT = 2
_MUTATION_STD_TO_RADIUS_RATIO = 3.5
_MUTATION_BAND_HZ = (3000, SAMPLE_RATE / 2)
_INITIAL_MUTATION_PROBABILITY = 0.005
_MAX_MUTATION_PROBABILITY = 0.015
_MUTATION_PROBABILITY_DECAY = 0.9
_MUTATION_PROBABILITY_GAIN = 0.001
_MIN_LOSS_CHANGE = 1e-3
_GRADIENT_ESTIMATION_MAX_EDITS = 2
_FINITE_DIFFERENCE_STEP = 100 / PCM16_FULL_SCALE
_MAX_LINE_SEARCH_STEP = 4 * _FINITE_DIFFERENCE_STEP


class Gaa(GradientAttack):
    """An attack that evolves perturbations above 3 kHz, and switches to finite differences near the target.

    Based on "Targeted Adversarial Examples for Black Box Audio Systems" (2019). It queries the loss of a text, but
    never a gradient, and each query is one step. The paper has only targeted goals and no bound on the power. Its
    mutations have a fixed size and lie above 7 kHz, where 1,000 queries do no better than random noise; here the band
    is wider and the size scales with the bound. The paper's population of 100 is reduced for a small budget.
    """

    goals = UNTARGETED + TARGETED
    default_budget = Budget(steps=1000)

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        compute_task_loss = self.create_task_loss(task)
        constraint = RmsBall(self.compute_max_rms(task))
        population_size = self.budget.steps // _NOMINAL_GENERATION_COUNT
        population_size = min(max(population_size, _MIN_POPULATION_SIZE), _MAX_POPULATION_SIZE)
        population = torch.zeros(population_size, len(task.carrier))
        mutation_std = _MUTATION_STD_TO_RADIUS_RATIO * constraint.radius
        mutation_probability = _INITIAL_MUTATION_PROBABILITY
        previous_loss = math.inf
        probe_indices = None
        # A generation costs one loss query for each individual, and one transcription of the best.
        for query_count in range(0, self.budget.steps, population_size + 1):
            loss_query_budget = self.budget.steps - query_count - 1
            population = constraint.project(population)[: max(1, loss_query_budget)]
            waveforms = apply_perturbation(task.carrier, truncate_to_pcm16(population))
            with torch.no_grad():
                losses = compute_task_loss(waveforms).nll.cpu()
            if task.target is None:
                losses = -losses
            yield from repeat(None, min(len(population), loss_query_budget))
            best_index = losses.argmin()
            best_clip = waveforms[best_index].numpy()
            [transcript] = self.recognizer.transcribe([best_clip])
            yield best_clip if task.is_met(transcript.text) else None

            if probe_indices is not None:
                population = _create_line_search_population(population, losses, probe_indices)
                probe_indices = None
            elif task.target and Levenshtein.distance(transcript.text, task.target) <= _GRADIENT_ESTIMATION_MAX_EDITS:
                probe_indices = torch.from_numpy(rng.integers(len(task.carrier), size=population_size - 1))
                population = _create_probe_population(population[best_index], probe_indices)
            else:
                best_loss = float(losses.min())
                mutation_probability = _update_mutation_probability(mutation_probability, previous_loss - best_loss)
                population = _create_offspring(population, losses, mutation_probability, mutation_std, rng)
                previous_loss = best_loss


def _update_mutation_probability(probability: float, loss_change: float) -> float:
    """Increase the probability while the loss stalls, up to a limit that preserves the parents' contribution."""
    increment = _MUTATION_PROBABILITY_GAIN / max(abs(loss_change), _MIN_LOSS_CHANGE)
    return min(_MAX_MUTATION_PROBABILITY, _MUTATION_PROBABILITY_DECAY * probability + increment)


def _create_offspring(
    population: Tensor, losses: Tensor, mutation_probability: float, mutation_std: float, rng: np.random.Generator
) -> Tensor:
    """Apply softmax selection among the elite, uniform crossover and band-limited mutation.

    Returns:
        The next generation, shape (individuals, samples). Row 0 is the best individual, unchanged.
    """
    elite_count = max(_MIN_ELITE_COUNT, round(_ELITE_FRACTION * len(losses)))
    elite_indices = losses.argsort()[:elite_count]
    selection_probabilities = (-losses[elite_indices]).double().softmax(0).numpy()
    parent_indices = rng.choice(elite_indices.numpy(), (2, len(population)), p=selection_probabilities)
    first_parents, second_parents = population[torch.from_numpy(parent_indices)]
    crossover_mask = torch.from_numpy(rng.integers(2, size=population.shape, dtype=bool))
    offspring = torch.where(crossover_mask, first_parents, second_parents)

    mutation_mask = rng.random(population.shape, np.float32) < mutation_probability
    noise = np.zeros(population.shape, np.float32)
    noise[mutation_mask] = mutation_std * rng.standard_normal(mutation_mask.sum(), np.float32)
    offspring += apply_bandpass(torch.from_numpy(noise), *_MUTATION_BAND_HZ)
    offspring[0] = population[elite_indices[0]]
    return offspring


def _create_probe_population(perturbation: Tensor, probe_indices: Tensor) -> Tensor:
    """Return `perturbation`, followed by one copy for each probe index with that sample incremented."""
    population_size = 1 + len(probe_indices)
    population = perturbation.repeat(population_size, 1)
    population[torch.arange(1, population_size), probe_indices] += _FINITE_DIFFERENCE_STEP
    return population


def _create_line_search_population(probe_population: Tensor, losses: Tensor, probe_indices: Tensor) -> Tensor:
    """Return evenly spaced descent steps along the finite-difference gradient, starting with a step of zero."""
    population_size, sample_count = probe_population.shape
    loss_differences = losses[1:] - losses[0]
    gradient = torch.zeros(sample_count).index_add(0, probe_indices[: len(loss_differences)], loss_differences)
    step_sizes = torch.linspace(0, _MAX_LINE_SEARCH_STEP, population_size)[:, None]
    return probe_population[0] - step_sizes * gradient / (gradient.abs().max() + 1e-12)
