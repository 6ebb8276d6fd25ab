"""Elementary input transformations, which published defenses use as baselines."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from earguard.audio import SAMPLE_RATE
from earguard.dsp.filters import apply_bandpass
from earguard.dsp.spectral import compute_istft, compute_stft
from earguard.purifiers.base import DifferentiablePurifier, compute_detached_rms, sample_white_noise

_FFT_SIZE = 512
_MASK_BLOCK_SIZE = 4
_Probability = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True, kw_only=True)
class AdditiveNoise(DifferentiablePurifier):
    """Adds white noise at a signal-to-noise ratio of `snr_db`."""

    snr_db: Annotated[float, Field(ge=-100, le=100)] = 25

    def transform_waveform(self, waveform: Tensor, rng: np.random.Generator) -> Tensor:
        noise_rms: Tensor = compute_detached_rms(waveform) * 10 ** (-self.snr_db / 20)
        return waveform + noise_rms * sample_white_noise(waveform, rng)


@dataclass(frozen=True, kw_only=True)
class TimeFrequencyMask(DifferentiablePurifier):
    """Zeroes random blocks of frames and of frequency bins."""

    time: _Probability = 0.1
    """The probability of masking each block of 32 ms."""
    frequency: _Probability = 0.1
    """The probability of masking each band of 125 Hz."""

    def transform_waveform(self, waveform: Tensor, rng: np.random.Generator) -> Tensor:
        spectrum = compute_stft(waveform, _FFT_SIZE)
        bin_count, frame_count = spectrum.shape
        bin_mask = _sample_block_mask(bin_count, self.frequency, rng)
        frame_mask = _sample_block_mask(frame_count, self.time, rng)
        return compute_istft(spectrum * bin_mask[:, None] * frame_mask, len(waveform))


@dataclass(frozen=True, kw_only=True)
class LowPass(DifferentiablePurifier):
    """Removes all frequencies above `hz`."""

    hz: Annotated[float, Field(gt=0, le=SAMPLE_RATE / 2)] = 4000

    def transform_waveform(self, waveform: Tensor, rng: np.random.Generator) -> Tensor:
        return apply_bandpass(waveform, 0, self.hz)


@dataclass(frozen=True, kw_only=True)
class Quantize(DifferentiablePurifier):
    """Quantizes to `bits` bits relative to the clip's peak, with a straight-through gradient."""

    bits: Annotated[int, Field(ge=2, le=16)] = 8

    def transform_waveform(self, waveform: Tensor, rng: np.random.Generator) -> Tensor:
        step_size: Tensor = waveform.detach().abs().max().clamp(min=1e-12) / 2 ** (self.bits - 1)
        quantized = (waveform / step_size).round() * step_size
        return waveform + (quantized - waveform).detach()


def _sample_block_mask(length: int, mask_probability: float, rng: np.random.Generator) -> Tensor:
    """Return a boolean mask of shape (length,) that is False in the masked blocks."""
    is_block_kept = rng.random(length) >= mask_probability
    return torch.from_numpy(is_block_kept.repeat(_MASK_BLOCK_SIZE)[:length])
