"""Untargeted projected gradient descent (PGD)."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from earguard.attacks.base import UNTARGETED, Task
from earguard.attacks.gradient import GradientAttack, apply_perturbation
from earguard.attacks.optimizer import LinfBall, compute_sign_direction, minimize_loss
from earguard.audio import Audio

_LEARNING_RATE = 0.25
_CANDIDATE_INTERVAL_STEPS = 5

type UntargetedLoss = Callable[[Tensor], tuple[Tensor, bool]]
"""Maps a perturbation to the scalar to minimize, and to whether the transcript has changed."""


class Pgd(GradientAttack):
    """An attack that makes the recognizer output any incorrect text.

    Based on Madry et al., "Towards Deep Learning Models Resistant to Adversarial Attacks" (2018): signed gradient
    ascent on the loss of the reference text, from a random start in an L-infinity ball. The carrier's transcript serves
    as the reference, and the radius is the largest that guarantees the SNR budget.
    """

    goals = UNTARGETED

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        radius = self.compute_max_rms(task)
        initial_perturbation = torch.tensor(rng.uniform(-radius, radius, len(task.carrier)), dtype=torch.float32)
        iterates = minimize_loss(
            self.create_untargeted_loss(task, rng),
            initial_perturbation,
            LinfBall(radius),
            compute_sign_direction,
            step_count=self.budget.steps,
            learning_rate=_LEARNING_RATE,
        )
        for step, (perturbation, is_changed) in enumerate(iterates, start=1):
            is_candidate_step = step % _CANDIDATE_INTERVAL_STEPS == 0 or step == self.budget.steps
            yield apply_perturbation(task.carrier, perturbation).numpy() if is_changed and is_candidate_step else None

    def create_untargeted_loss(self, task: Task, rng: np.random.Generator) -> UntargetedLoss:
        """Return the log-likelihood of the carrier's transcript as a function of the perturbation."""
        compute_task_loss = self.create_task_loss(task)

        def compute_loss(perturbation: Tensor) -> tuple[Tensor, bool]:
            output = compute_task_loss(apply_perturbation(task.carrier, perturbation[None]))
            return -output.nll[0], not output.matches_target[0]

        return compute_loss
