"""Yakura and Sakuma's band-limited over-the-air attack."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from earguard.attacks.base import Budget, Task
from earguard.attacks.optimizer import Constraint, RmsBall, StepDirection
from earguard.attacks.over_the_air import RIRS_PER_STEP, Channel, ImpulseResponseSet, OverTheAirAttack
from earguard.audio import Audio
from earguard.dsp.filters import apply_bandpass
from earguard.recognizers.base import LossOutput

BAND_HZ = (1000, 4000)
_NOISE_SNR_STEP_DB = 0.25
_MIN_NOISE_SNR_DB = 36.0
_NOISE_INCREASE_SUCCESS_RATE = 0.5


@dataclass(frozen=True)
class _BandLimitedRmsBall(RmsBall):
    def project(self, perturbation: Tensor) -> Tensor:
        return super().project(apply_bandpass(perturbation, *BAND_HZ))


class _LossWeightedRirChannel(Channel):
    """A channel that weights each RIR by its latest loss, or by the last step's mean loss if it was never sampled."""

    def __init__(self, impulse_responses: ImpulseResponseSet, rng: np.random.Generator) -> None:
        super().__init__(impulse_responses, rng)
        self._losses_by_index: dict[int, float] = {}
        self._sampled_indices: list[int] = []
        self._mean_loss = 0.0

    def sample_responses(self) -> list[Audio]:
        response_count = len(self.impulse_responses)
        weights = 1 + np.array([self._losses_by_index.get(index, self._mean_loss) for index in range(response_count)])
        self._sampled_indices = self.rng.choice(response_count, RIRS_PER_STEP, p=weights / weights.sum()).tolist()
        return [self.impulse_responses[index] for index in self._sampled_indices]

    def compute_loss(self, output: LossOutput, recordings: Tensor, perturbation: Tensor) -> Tensor:
        reverberant_losses = output.nll[1:].clamp(min=0).tolist()
        self._losses_by_index.update(zip(self._sampled_indices, reverberant_losses, strict=True))
        self._mean_loss = float(np.mean(reverberant_losses))
        if np.mean(output.matches_target[1:]) > _NOISE_INCREASE_SUCCESS_RATE:
            self.noise_snr_db = max(_MIN_NOISE_SNR_DB, self.noise_snr_db - _NOISE_SNR_STEP_DB)
        return super().compute_loss(output, recordings, perturbation)


class Yakura(OverTheAirAttack):
    """An attack that perturbs only 1 to 4 kHz, and samples the room impulse responses (RIRs) with high loss more often.

    Based on "Robust Audio Adversarial Example for a Physical Attack" (2019), with four RIRs per step instead of 20. The
    white noise level increases after each step that succeeds under most of its RIRs.
    """

    default_budget = Budget(snr_db=-10, steps=400)

    def create_channel(self, rng: np.random.Generator) -> Channel:
        return _LossWeightedRirChannel(self.impulse_responses, rng)

    def create_constraint(self, task: Task) -> Constraint:
        return _BandLimitedRmsBall(self.compute_max_rms(task))

    def create_direction(self, task: Task) -> StepDirection:
        compute_base_direction = super().create_direction(task)

        def compute_band_limited_direction(gradient: Tensor, perturbation: Tensor) -> Tensor:
            return apply_bandpass(compute_base_direction(gradient, perturbation), *BAND_HZ)

        return compute_band_limited_direction
