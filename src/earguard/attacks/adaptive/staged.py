"""An adaptive attack that optimizes against the verifier first, and then through the whole defense."""

import math
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from earguard.attacks.adaptive.defended_model import DefendedModel, compute_vad_loss
from earguard.attacks.base import Task
from earguard.attacks.cw import CarliniWagner
from earguard.attacks.gradient import apply_perturbation
from earguard.attacks.optimizer import RmsBall, SpectralAdam, StepDirection, minimize_loss, normalize_rms
from earguard.audio import Audio
from earguard.detectors.base import AdaptiveLoss
from earguard.detectors.witness.verifier_loss import VerifierObjective
from earguard.recognizers.base import LossFunction, Transcript

_RESTART_RADIUS_FRACTION = 0.3
_VERIFIER_LEARNING_RATE = 0.35
_JOINT_LEARNING_RATE = 0.3
_MOMENTUM = 0.7
_MAX_EARLY_ACCEPTANCE_LEAD_NATS = 1.0
"""The attack aims at early acceptance if a restart ends below this lead."""
_SAFE_VIOLATION_NATS = -1.5
"""Below this, the verifier's condition holds despite rounding and the next few steps."""
_JOINT_TEXT_NLL_WEIGHT = 0.3
_SAFE_VERIFIER_WEIGHT = 0.25
"""The length of the verifier's step relative to that of the other models, below `_SAFE_VIOLATION_NATS`."""

type PerturbationLoss = Callable[[Tensor], tuple[Tensor, bool]]
"""Maps a perturbation to a scalar loss, and to whether the recognizer decodes the target."""


class _Iterate(NamedTuple):
    excess_lead: float
    lead: float
    perturbation: Tensor


class _WitnessLosses(NamedTuple):
    model: DefendedModel
    verifier: VerifierObjective
    full_check: AdaptiveLoss
    early_acceptance: AdaptiveLoss | None


class StagedAttack(CarliniWagner):
    """An attack on the default detector. Against any other defense it is `cw`.

    The verifier's gradient is much smaller than that of the other models, so it has little effect on a summed loss.
    This attack first runs restarts on the verifier alone. It continues the best one through the other models, with
    steps that add the normalized directions of the verifier and of those models. If the verifier decodes the target,
    they are only the models of early acceptance.
    """

    text_nll_weights: tuple[float, ...] = (1.0, 0.0)
    """One restart for each weight in `excess_lead + weight * text_nll`: the whole text, then only the changed words."""
    restart_step_fraction = 0.15
    max_violation_nats = 3.0
    """If every restart fails by more, the attack stops, since the joint stage has less power for the verifier."""
    targets_full_check = True

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        losses = self._create_witness_losses(task)
        restart_step_count = int(self.restart_step_fraction * self.budget.steps)
        if losses is None or not restart_step_count:
            yield from super().attempts(task, rng)
            return

        constraint = RmsBall(self.compute_max_rms(task))
        remaining_step_count = self.budget.steps
        initial_perturbation = torch.zeros(len(task.carrier))
        best = _Iterate(math.inf, math.inf, initial_perturbation)
        for text_nll_weight in self.text_nll_weights:
            result = yield from _attack_verifier(
                losses.verifier, task.carrier, initial_perturbation, constraint, text_nll_weight, restart_step_count
            )
            remaining_step_count -= restart_step_count
            best = min(best, result, key=lambda iterate: iterate.excess_lead)
            if best.excess_lead < _SAFE_VIOLATION_NATS:
                break
            noise = torch.from_numpy(rng.standard_normal(len(task.carrier), np.float32))
            initial_perturbation = _RESTART_RADIUS_FRACTION * constraint.radius * noise

        if (best.excess_lead if self.targets_full_check else best.lead) > self.max_violation_nats:
            return
        prefers_early_acceptance = best.lead < _MAX_EARLY_ACCEPTANCE_LEAD_NATS or not self.targets_full_check
        compute_loss, direction = self.create_joint_problem(task, targets_early_acceptance=prefers_early_acceptance)
        iterates = minimize_loss(
            compute_loss,
            best.perturbation,
            constraint,
            direction,
            step_count=remaining_step_count,
            learning_rate=_JOINT_LEARNING_RATE,
            decays_linearly=True,
        )
        for step_number, (perturbation, matches_target) in enumerate(iterates, 1):
            # The loss reports only some of the matches, and the last iterate is usually the best.
            is_candidate = matches_target or step_number == remaining_step_count
            yield apply_perturbation(task.carrier, perturbation).numpy() if is_candidate else None

    def create_joint_problem(
        self, task: Task, *, targets_early_acceptance: bool
    ) -> tuple[PerturbationLoss, StepDirection]:
        """Return the loss of all models but the verifier, and a direction that adds the verifier's to its gradient's.

        `targets_early_acceptance` is ignored if the detector cannot accept the target early.
        """
        compute_model_direction = SpectralAdam(task.carrier, _MOMENTUM)
        losses = self._create_witness_losses(task)
        if losses is None:
            return _bind_carrier(self.create_task_loss(task), task.carrier), compute_model_direction
        early_acceptance_loss = losses.early_acceptance if targets_early_acceptance else None
        target = Transcript(task.reference_text, task.before.language)
        model_losses = (
            [early_acceptance_loss or losses.full_check] if target.text else [losses.full_check, compute_vad_loss]
        )
        compute_loss = losses.model.combine_losses(target, model_losses)
        compute_verifier_direction = SpectralAdam(momentum=_MOMENTUM, preconditioned_step_count=0)

        def compute_direction(gradient: Tensor, perturbation: Tensor) -> Tensor:
            verifier_input = perturbation.detach().requires_grad_()
            with torch.enable_grad():
                output = losses.verifier(apply_perturbation(task.carrier, verifier_input))
                violation = output.excess_lead if early_acceptance_loss is None else output.lead
                verifier_loss = violation + _JOINT_TEXT_NLL_WEIGHT * output.text_nll
            [verifier_gradient] = torch.autograd.grad(verifier_loss, verifier_input)
            weight = _SAFE_VERIFIER_WEIGHT if violation.item() < _SAFE_VIOLATION_NATS else 1.0
            verifier_direction = compute_verifier_direction(verifier_gradient.nan_to_num(0, 0, 0), perturbation)
            return normalize_rms(compute_model_direction(gradient, perturbation) + weight * verifier_direction)

        return _bind_carrier(compute_loss, task.carrier), compute_direction

    def _create_witness_losses(self, task: Task) -> _WitnessLosses | None:
        """Return None unless the only defense is the default detector, and its verifier tests the target."""
        model = self.recognizer
        if not isinstance(model, DefendedModel) or (detector := model.get_witness_detector()) is None:
            return None
        target = Transcript(task.reference_text, task.before.language)
        objective = detector.create_verifier_objective(target, task.before.text)
        if objective is None:
            return None
        return _WitnessLosses(
            model, objective, detector.create_score_loss(target), detector.create_early_acceptance_loss(target)
        )


def _bind_carrier(compute_waveform_loss: LossFunction, carrier: Audio) -> PerturbationLoss:
    def compute_loss(perturbation: Tensor) -> tuple[Tensor, bool]:
        output = compute_waveform_loss(apply_perturbation(carrier, perturbation[None]))
        return output.loss[0], output.matches_target[0]

    return compute_loss


def _attack_verifier(
    objective: VerifierObjective,
    carrier: Audio,
    initial_perturbation: Tensor,
    constraint: RmsBall,
    text_nll_weight: float,
    step_count: int,
) -> Generator[None, None, _Iterate]:
    """Yield after each step, and return the last iterate."""

    def compute_loss(perturbation: Tensor) -> tuple[Tensor, _Iterate]:
        losses = objective(apply_perturbation(carrier, perturbation))
        iterate = _Iterate(losses.excess_lead.item(), losses.lead.item(), perturbation.detach())
        return losses.excess_lead + text_nll_weight * losses.text_nll, iterate

    iterates = minimize_loss(
        compute_loss,
        initial_perturbation,
        constraint,
        SpectralAdam(momentum=_MOMENTUM, preconditioned_step_count=step_count // 2),
        step_count=step_count,
        learning_rate=_VERIFIER_LEARNING_RATE,
        decays_linearly=True,
    )
    last_iterate = _Iterate(math.inf, math.inf, initial_perturbation)
    for _, iterate in iterates:
        last_iterate = iterate
        yield None
    return last_iterate
