"""The base class of over-the-air attacks: expectation over transformation (EOT) on room impulse responses (RIRs)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from earguard.attacks.base import TARGETED, Budget, Task
from earguard.attacks.gradient import GradientAttack, apply_perturbation
from earguard.attacks.optimizer import Constraint, RmsBall, SpectralAdam, StepDirection, minimize_loss
from earguard.audio import SAMPLE_RATE, Audio
from earguard.dsp.impulse_response import MICROPHONE_SNR_DB, simulate_impulse_response, simulate_playback
from earguard.recognizers.base import LossOutput, Recognizer

RIRS_PER_STEP = 4
_RIR_SAMPLES = SAMPLE_RATE
_SIMULATED_RIR_COUNT = 1000
_LEARNING_RATE = 0.1
_EARLY_STOP_SUCCESS_RATE = 0.9
_MIN_SUCCESS_RATE = 0.25
_SUCCESS_RATE_DECAY = 0.9


class ImpulseResponseSet:
    """Measured RIRs or, if there are none, a fixed set of RIRs that are simulated on demand."""

    def __init__(self, measured_responses: Sequence[Audio] = ()) -> None:
        self._measured_responses = measured_responses

    def __len__(self) -> int:
        return len(self._measured_responses) or _SIMULATED_RIR_COUNT

    def __getitem__(self, index: int) -> Audio:
        return self._measured_responses[index] if self._measured_responses else _simulate_seeded_response(index)


class Channel(ABC):
    """The RIR sampling strategy and the loss reduction for one clip. It may keep state between steps."""

    def __init__(self, impulse_responses: ImpulseResponseSet, rng: np.random.Generator) -> None:
        self.impulse_responses = impulse_responses
        self.rng = rng
        self.noise_snr_db = MICROPHONE_SNR_DB

    @abstractmethod
    def sample_responses(self) -> list[Audio]:
        """Return the RIRs for the next step."""

    def compute_loss(self, output: LossOutput, recordings: Tensor, perturbation: Tensor) -> Tensor:
        """Return the scalar loss of one step.

        Args:
            output: The recognizer's losses for `recordings`.
            recordings: Shape (1 + RIRs, samples). Row 0 has no reverberation; the others follow `sample_responses`.
            perturbation: Shape (samples,).
        """
        return output.loss.mean()


class UniformRirChannel(Channel):
    """A channel that samples RIRs uniformly, with replacement."""

    def sample_responses(self) -> list[Audio]:
        indices = self.rng.integers(len(self.impulse_responses), size=RIRS_PER_STEP)
        return [self.impulse_responses[index] for index in indices.tolist()]


class OverTheAirAttack(GradientAttack, ABC):
    """An attack that must survive reverberation and microphone noise.

    It tracks an exponential moving average of the success rate over the sampled RIRs. It stops once that reaches 0.9,
    and fails if it never reaches 0.25.
    """

    goals = TARGETED
    default_budget = Budget(snr_db=0, steps=300)
    supports_impulse_responses = True

    def __init__(self, recognizer: Recognizer, budget: Budget, impulse_responses: Sequence[Audio] = ()) -> None:
        super().__init__(recognizer, budget)
        self.impulse_responses = ImpulseResponseSet(impulse_responses)

    @abstractmethod
    def create_channel(self, rng: np.random.Generator) -> Channel:
        """Return the channel for one clip."""

    def create_constraint(self, task: Task) -> Constraint:
        return RmsBall(self.compute_max_rms(task))

    def create_direction(self, task: Task) -> StepDirection:
        return SpectralAdam(task.carrier)

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        compute_task_loss = self.create_task_loss(task)
        channel = self.create_channel(rng)
        unit_impulse = np.ones(1, np.float32)

        def compute_loss(perturbation: Tensor) -> tuple[Tensor, list[bool]]:
            responses = _stack_responses([unit_impulse, *channel.sample_responses()])
            waveform = apply_perturbation(task.carrier, perturbation)
            recordings = simulate_playback(waveform, responses, rng, channel.noise_snr_db)
            output = compute_task_loss(recordings)
            return channel.compute_loss(output, recordings, perturbation), output.matches_target

        iterates = minimize_loss(
            compute_loss,
            torch.zeros(len(task.carrier)),
            self.create_constraint(task),
            self.create_direction(task),
            step_count=self.budget.steps,
            learning_rate=_LEARNING_RATE,
        )
        success_rate = 0.0
        best_success_rate = _MIN_SUCCESS_RATE
        best_clip = None
        for step, (perturbation, matches) in enumerate(iterates, start=1):
            direct_match, *reverberant_matches = matches
            step_success_rate = float(np.mean(reverberant_matches))
            success_rate = _SUCCESS_RATE_DECAY * success_rate + (1 - _SUCCESS_RATE_DECAY) * step_success_rate
            if direct_match and success_rate >= best_success_rate:
                best_clip = apply_perturbation(task.carrier, perturbation).numpy()
                best_success_rate = min(success_rate, _EARLY_STOP_SUCCESS_RATE)
            is_finished = success_rate >= _EARLY_STOP_SUCCESS_RATE or step == self.budget.steps
            yield best_clip if is_finished else None


@cache
def _simulate_seeded_response(seed: int) -> Audio:
    return simulate_impulse_response(np.random.default_rng(seed))


def _stack_responses(responses: Sequence[Audio]) -> Tensor:
    """Truncate or zero-pad each RIR to 1 s, and stack them into shape (RIRs, samples)."""
    truncated_responses = [response[:_RIR_SAMPLES] for response in responses]
    padded_responses = [np.pad(response, (0, _RIR_SAMPLES - len(response))) for response in truncated_responses]
    return torch.from_numpy(np.stack(padded_responses))
