"""Resynthesis by linear predictive coding (LPC)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from earguard.dsp.spectral import compute_istft, compute_power, compute_stft
from earguard.purifiers.base import DifferentiablePurifier, sample_white_noise

_FFT_SIZE = 400


@dataclass(frozen=True, kw_only=True)
class Lpc(DifferentiablePurifier):
    """Excites the all-pole envelope of each 25 ms frame with white noise, which gives unvoiced speech.

    It follows Hussain et al., "WaveGuard" (2021), but filters in the STFT domain.
    """

    order: Annotated[int, Field(ge=1, le=64)] = 10

    def transform_waveform(self, waveform: Tensor, rng: np.random.Generator) -> Tensor:
        envelopes = _estimate_envelopes(compute_power(compute_stft(waveform, _FFT_SIZE)), self.order)
        excitation = compute_stft(sample_white_noise(waveform, rng), _FFT_SIZE)
        return compute_istft(envelopes * excitation, len(waveform))


def _estimate_envelopes(power: Tensor, order: int) -> Tensor:
    """Map a power spectrogram to its all-pole magnitude envelopes, both of shape (bins, frames)."""
    autocorrelation = torch.fft.irfft(power.T.double())[:, : order + 1]
    lags = torch.arange(order + 1)
    diagonal_loading = (1e-6 * autocorrelation[:, :1, None] + 1e-20) * torch.eye(order + 1)
    toeplitz = autocorrelation[:, (lags[:, None] - lags).abs()] + diagonal_loading
    # The first column of the inverse holds the predictor coefficients, divided by the residual power.
    scaled_coefficients = torch.linalg.solve(toeplitz, (lags == 0).double())
    envelopes: Tensor = scaled_coefficients[:, :1].sqrt() / torch.fft.rfft(scaled_coefficients, _FFT_SIZE).abs()
    return envelopes.T.float()
