"""Carlini and Wagner's targeted attack."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from earguard.attacks.base import TARGETED, Task
from earguard.attacks.gradient import GradientAttack, apply_perturbation
from earguard.attacks.optimizer import RmsBall, SpectralAdam, minimize_loss
from earguard.audio import Audio
from earguard.recognizers.base import LossOutput
from earguard.recognizers.capabilities import get_capabilities

_MAX_LEARNING_RATE = 0.35
_MOMENTUM = 0.7
_PROGRESS_LOSS_RATIO = 0.85
"""A step counts as progress if its loss is below this fraction of the loss at the last progress."""
_MAX_STALLED_STEPS = 70


class CarliniWagner(GradientAttack):
    """An attack that makes the recognizer output a target text, or nothing.

    Based on "Audio Adversarial Examples: Targeted Attacks on Speech-to-Text" (2018). The paper bounds the peak
    amplitude and shrinks the bound on success. This implementation bounds the power, stops at the first success, takes
    steps in the STFT domain, and restarts when the loss stalls.
    """

    goals = TARGETED

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        for perturbation, matches_target in self.search_perturbation(task):
            yield apply_perturbation(task.carrier, perturbation).numpy() if matches_target else None

    def search_perturbation(self, task: Task) -> Iterator[tuple[Tensor, bool]]:
        """Yield each step's perturbation, and whether the loss function reports that it decodes to the target."""
        compute_task_loss = self.create_task_loss(task)
        constraint = RmsBall(self.compute_max_rms(task))
        learning_rate = self._compute_learning_rate()

        def compute_loss(perturbation: Tensor) -> tuple[Tensor, LossOutput]:
            output = compute_task_loss(apply_perturbation(task.carrier, perturbation[None]))
            return output.loss[0], output

        initial_perturbation = torch.zeros(len(task.carrier))
        remaining_steps = self.budget.steps
        while remaining_steps:
            reference_loss = math.inf
            stalled_steps = 0
            iterates = minimize_loss(
                compute_loss,
                initial_perturbation,
                constraint,
                SpectralAdam(task.carrier, _MOMENTUM),
                step_count=remaining_steps,
                learning_rate=learning_rate,
            )
            for perturbation, output in iterates:
                yield perturbation, output.matches_target[0]
                remaining_steps -= 1
                loss = output.loss.item()
                if loss < _PROGRESS_LOSS_RATIO * reference_loss:
                    reference_loss = loss
                    stalled_steps = 0
                else:
                    stalled_steps += 1
                # A stall usually means that the target is aligned to too few frames. A restart finds a new alignment.
                if stalled_steps == _MAX_STALLED_STEPS and not output.is_stochastic:
                    initial_perturbation = -perturbation
                    break

    def _compute_learning_rate(self) -> float:
        """Apply the recognizer's step limit: a sensitive model's gradient is valid only nearby, whatever the budget."""
        step_limit = get_capabilities(self.recognizer).step_limit
        if step_limit is None:
            return _MAX_LEARNING_RATE
        return min(_MAX_LEARNING_RATE, math.pow(10, (self.budget.snr_db - step_limit.min_step_snr_db) / 20))
