"""The attacks that only the adaptive experiments use."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from earguard.attacks.adaptive.staged import StagedAttack
from earguard.attacks.base import Task
from earguard.attacks.gaa import Gaa
from earguard.attacks.gradient import apply_perturbation
from earguard.attacks.optimizer import RmsBall, minimize_loss
from earguard.audio import Audio
from earguard.dsp.levels import compute_attenuated_rms
from earguard.recognizers.base import LossFunction, LossOutput

_INITIAL_SNR_DB = 45.0
_SNR_DECREMENT_DB = 2.5
_LEARNING_RATE = 0.35


class EarlyAcceptanceAttack(StagedAttack):
    """`staged` with half of its steps in one restart on the whole text, and then only early acceptance as its aim."""

    text_nll_weights = (1.0,)
    restart_step_fraction = 0.5
    targets_full_check = False


class ShortStagedAttack(StagedAttack):
    """`staged` for a small step budget on a CPU. It runs the expensive joint stage only if the verifier is defeated."""

    restart_step_fraction = 0.4
    max_violation_nats = 0.0


class GrowingBoundAttack(StagedAttack):
    """The joint stage of `staged`, under a bound that grows to the budget. Its first success gives the required SNR."""

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        compute_loss, direction = self.create_joint_problem(task, targets_early_acceptance=False)
        snrs_db = np.arange(_INITIAL_SNR_DB, self.budget.snr_db - _SNR_DECREMENT_DB / 2, -_SNR_DECREMENT_DB)
        step_count = max(1, self.budget.steps // len(snrs_db))
        perturbation = torch.zeros(len(task.carrier))
        for snr_db in snrs_db:
            constraint = RmsBall(compute_attenuated_rms(task.carrier, snr_db))
            iterates = minimize_loss(
                compute_loss,
                perturbation,
                constraint,
                direction,
                step_count=step_count,
                learning_rate=_LEARNING_RATE,
                decays_linearly=True,
            )
            for step_number, (perturbation, _) in enumerate(iterates, 1):
                yield apply_perturbation(task.carrier, perturbation).numpy() if step_number == step_count else None


class GradientFreeAttack(Gaa):
    """`gaa`, with the values of the loss through the defenses instead of the recognizer's likelihood."""

    def create_task_loss(self, task: Task) -> LossFunction:
        compute_task_loss = super().create_task_loss(task)

        def compute_loss(waveforms: Tensor) -> LossOutput:
            output = compute_task_loss(waveforms)
            return replace(output, nll=output.loss)

        return compute_loss
