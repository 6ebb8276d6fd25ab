"""Differentiable filtering in the frequency domain, along the last dimension."""

import torch
from torch import Tensor

from earguard.audio import SAMPLE_RATE
from earguard.dsp.spectral import find_fast_fft_size


def convolve_fft(waveforms: Tensor, impulse_responses: Tensor) -> Tensor:
    """Return the full linear convolution. The leading dimensions broadcast."""
    length = waveforms.shape[-1] + impulse_responses.shape[-1] - 1
    fft_size = find_fast_fft_size(length)
    spectrum = torch.fft.rfft(waveforms, fft_size) * torch.fft.rfft(impulse_responses, fft_size)
    convolved: Tensor = torch.fft.irfft(spectrum, fft_size)
    return convolved[..., :length]


def apply_bandpass(waveforms: Tensor, low_hz: float, high_hz: float) -> Tensor:
    """Zero every frequency component outside [`low_hz`, `high_hz`]."""
    length = waveforms.shape[-1]
    frequencies_hz = torch.fft.rfftfreq(length, 1 / SAMPLE_RATE, device=waveforms.device)
    is_in_band = (frequencies_hz >= low_hz) & (frequencies_hz <= high_hz)
    filtered: Tensor = torch.fft.irfft(torch.fft.rfft(waveforms) * is_in_band, length)
    return filtered
