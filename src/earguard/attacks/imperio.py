"""Schönherr et al.'s over-the-air attack, which simulates a new room impulse response (RIR) at each step."""

from collections import deque

import numpy as np
from torch import Tensor

from earguard.attacks.base import Task
from earguard.attacks.optimizer import StepDirection, normalize_rms
from earguard.attacks.over_the_air import RIRS_PER_STEP, Channel, ImpulseResponseSet, OverTheAirAttack
from earguard.audio import Audio
from earguard.dsp.impulse_response import simulate_impulse_response
from earguard.dsp.masking import MASKING_FFT_SIZE, MaskingModel
from earguard.dsp.spectral import compute_istft, compute_stft

_RECENT_RIR_COUNT = 64
_MIN_STEP_SCALE = 0.25


class _SimulatedRirChannel(Channel):
    """A channel that simulates one RIR per step, and completes the batch with a sample of recent ones."""

    def __init__(self, impulse_responses: ImpulseResponseSet, rng: np.random.Generator) -> None:
        super().__init__(impulse_responses, rng)
        self._recent_responses: deque[Audio] = deque(maxlen=_RECENT_RIR_COUNT)

    def sample_responses(self) -> list[Audio]:
        self._recent_responses.appendleft(simulate_impulse_response(self.rng))
        older_indices = 1 + self.rng.permutation(len(self._recent_responses) - 1)[: RIRS_PER_STEP - 1]
        return [self._recent_responses[index] for index in (0, *older_indices)]


class Imperio(OverTheAirAttack):
    """An attack that optimizes over newly simulated RIRs, with larger steps where the masking threshold is higher.

    Based on "Imperio: Robust Over-the-Air Adversarial Examples for Automatic Speech Recognition Systems" (2020), which
    attacks Kaldi's acoustic model. It does not use measured RIRs.
    """

    supports_impulse_responses = False

    def create_channel(self, rng: np.random.Generator) -> Channel:
        return _SimulatedRirChannel(self.impulse_responses, rng)

    def create_direction(self, task: Task) -> StepDirection:
        compute_base_direction = super().create_direction(task)
        log_threshold = MaskingModel(task.carrier).threshold.log()
        normalized_threshold = (log_threshold - log_threshold.min()) / (log_threshold.max() - log_threshold.min())
        step_scale = _MIN_STEP_SCALE + normalized_threshold

        def compute_scaled_direction(gradient: Tensor, perturbation: Tensor) -> Tensor:
            spectrum = compute_stft(compute_base_direction(gradient, perturbation), MASKING_FFT_SIZE)
            return normalize_rms(compute_istft(step_scale * spectrum, len(gradient)))

        return compute_scaled_direction
