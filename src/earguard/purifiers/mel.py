"""Resynthesis from a mel spectrogram."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from earguard.dsp.mel import create_mel_filterbank
from earguard.dsp.spectral import compute_stft, run_griffin_lim
from earguard.purifiers.base import DifferentiablePurifier

_FFT_SIZE = 1024
_GRIFFIN_LIM_ITERATION_COUNT = 24
_LOW_HZ = 125
_HIGH_HZ = 7600


@dataclass(frozen=True, kw_only=True)
class MelInversion(DifferentiablePurifier):
    """Keeps only the magnitudes of `bands` mel bands, and estimates a consistent phase.

    It follows Hussain et al., "WaveGuard" (2021), with the same sizes. The paper estimates the phase by local weighted
    sums; this class uses fast Griffin-Lim from a random phase.
    """

    bands: Annotated[int, Field(ge=8, le=128)] = 80

    def transform_waveform(self, waveform: Tensor, rng: np.random.Generator) -> Tensor:
        filterbank = torch.from_numpy(create_mel_filterbank(_FFT_SIZE, self.bands, _LOW_HZ, _HIGH_HZ)).T
        mel_magnitudes = filterbank @ compute_stft(waveform, _FFT_SIZE).abs()
        magnitudes = (torch.linalg.pinv(filterbank) @ mel_magnitudes).relu()
        angles = torch.tensor(rng.uniform(0, 2 * np.pi, magnitudes.shape), dtype=torch.float32)
        phases = torch.polar(torch.ones_like(angles), angles)
        return run_griffin_lim(magnitudes, phases, len(waveform), _GRIFFIN_LIM_ITERATION_COUNT)
