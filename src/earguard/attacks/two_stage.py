"""The base class of the attacks that first reach the target, and then minimize a perceptibility penalty."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from torch import Tensor

from earguard.attacks.base import Task
from earguard.attacks.cw import CarliniWagner
from earguard.attacks.gradient import apply_perturbation
from earguard.attacks.optimizer import RmsBall, SpectralAdam, minimize_loss
from earguard.audio import Audio

_LEARNING_RATE = 0.06
_WEIGHT_FACTOR_ON_SUCCESS = 1.2
_WEIGHT_FACTOR_ON_FAILURE = 0.9
_MAX_PENALTY_WEIGHT = 1e3


class TwoStageAttack(CarliniWagner, ABC):
    """An attack that runs `cw` until it reaches the target, and spends the remaining steps on a penalty.

    The penalty weight increases after each step that matches the target, and decreases after each other step.
    """

    @abstractmethod
    def create_penalty(self, carrier: Audio) -> Callable[[Tensor], Tensor]:
        """Return a function that maps a perturbation to a non-negative scalar measure of its perceptibility."""

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        for step_count, (perturbation, matches_target) in enumerate(self.search_perturbation(task), start=1):
            if matches_target:
                yield from self._run_second_stage(task, perturbation, self.budget.steps - step_count)
                return
            yield None

    def _run_second_stage(self, task: Task, initial_perturbation: Tensor, step_count: int) -> Iterator[Audio | None]:
        """Yield None for each of `step_count` steps, and then the candidate with the lowest penalty."""
        compute_task_loss = self.create_task_loss(task)
        compute_penalty = self.create_penalty(task.carrier)
        penalty_weight = 1.0

        def compute_loss(perturbation: Tensor) -> tuple[Tensor, float]:
            """Return the loss, and the penalty if the perturbation matches the target or infinity if it does not."""
            output = compute_task_loss(apply_perturbation(task.carrier, perturbation[None]))
            penalty = compute_penalty(perturbation)
            # The logarithm makes the weight independent of the penalty's scale.
            loss = output.loss[0] + penalty_weight * (penalty + 1e-20).log()
            return loss, penalty.item() if output.matches_target[0] else math.inf

        iterates = minimize_loss(
            compute_loss,
            initial_perturbation,
            RmsBall(self.compute_max_rms(task)),
            SpectralAdam(task.carrier),
            step_count=step_count,
            learning_rate=_LEARNING_RATE,
        )
        improving_perturbations = [initial_perturbation]
        min_penalty = math.inf
        for perturbation, penalty in iterates:
            weight_factor = _WEIGHT_FACTOR_ON_SUCCESS if penalty < math.inf else _WEIGHT_FACTOR_ON_FAILURE
            penalty_weight = min(_MAX_PENALTY_WEIGHT, penalty_weight * weight_factor)
            if penalty < min_penalty:
                min_penalty = penalty
                improving_perturbations.append(perturbation)
            yield None
        yield self._find_last_successful_clip(task, improving_perturbations)

    def _find_last_successful_clip(self, task: Task, perturbations: Sequence[Tensor]) -> Audio | None:
        """Verify by `transcribe`, because the loss function may decode in lower precision."""
        for perturbation in reversed(perturbations):
            clip = apply_perturbation(task.carrier, perturbation).numpy()
            [transcript] = self.recognizer.transcribe([clip])
            if task.is_met(transcript.text):
                return clip
        return None
