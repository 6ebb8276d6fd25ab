"""The fast gradient sign method (FGSM)."""

from collections.abc import Iterator

import numpy as np
import torch

from earguard.attacks.base import Task
from earguard.attacks.gradient import apply_perturbation
from earguard.attacks.optimizer import LinfBall, compute_sign_direction, minimize_loss
from earguard.attacks.pgd import Pgd
from earguard.audio import Audio


class Fgsm(Pgd):
    """An attack that takes one signed gradient step on the loss of `pgd`, to the boundary of its L-infinity ball.

    Based on Goodfellow et al., "Explaining and Harnessing Adversarial Examples" (2015).
    """

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        # The first iterate is the initial perturbation, and the second is the result of one update.
        _, (perturbation, _) = minimize_loss(
            self.create_untargeted_loss(task, rng),
            torch.zeros(len(task.carrier)),
            LinfBall(self.compute_max_rms(task)),
            compute_sign_direction,
            step_count=2,
            learning_rate=1,
        )
        yield apply_perturbation(task.carrier, perturbation).numpy()
