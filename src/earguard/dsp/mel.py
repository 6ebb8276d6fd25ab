"""Differentiable log-mel features, as Whisper computes them."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from earguard.audio import SAMPLE_RATE
from earguard.dsp.arrays import Array, convert_like, get_namespace, multiply_matrices
from earguard.dsp.spectral import compute_power, compute_stft

_MIN_MEL_POWER = 1e-10
_DYNAMIC_RANGE_LOG10 = 8
# Slaney's mel scale is linear up to a breakpoint, and logarithmic above it.
_BREAKPOINT_HZ = 1000
_BREAKPOINT_MEL = 15
_MELS_PER_LOG_HZ = 27 / np.log(6.4)


@cache
def create_mel_filterbank(fft_size: int, band_count: int, low_hz: float, high_hz: float) -> NDArray[np.float32]:
    """Return triangular filters of equal area on Slaney's scale, shape (bins, bands). The result is cached."""
    edges_hz = _convert_mel_to_hz(np.linspace(_convert_hz_to_mel(low_hz), _convert_hz_to_mel(high_hz), band_count + 2))
    bins_hz = np.linspace(0, SAMPLE_RATE / 2, fft_size // 2 + 1)
    filters = [
        np.interp(bins_hz, edges, [0, 2 / (edges[2] - edges[0]), 0])
        for edges in np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    ]
    return np.stack(filters, axis=1).astype(np.float32)


def compute_mel_power(
    waveforms: Array, filterbank: NDArray[np.float32], window_samples: int, hop_samples: int
) -> Array:
    """Return Whisper's mel power spectrogram, shape (..., bands, frames).

    Args:
        waveforms: Shape (..., samples).
        filterbank: Shape (bins, bands). The bin count determines the FFT size.
        window_samples: The length of the Hann window, at most the FFT size.
        hop_samples: The distance between frames.
    """
    fft_size = 2 * (len(filterbank) - 1)
    spectrum = compute_stft(waveforms, fft_size, hop_samples, window_samples, "reflect")[..., :-1]
    return multiply_matrices(convert_like(filterbank, waveforms).T, compute_power(spectrum))


def compute_log_mel(waveform: Array, filterbank: NDArray[np.float32], window_samples: int, hop_samples: int) -> Array:
    """Return Whisper's input features for one waveform. The arguments are those of `compute_mel_power`."""
    return convert_to_log_mel(compute_mel_power(waveform, filterbank, window_samples, hop_samples))


def convert_to_log_mel(mel_power: Array) -> Array:
    """Return Whisper's input features for the mel power of one waveform."""
    namespace = get_namespace(mel_power)
    log_mel = namespace.log10(mel_power.clip(min=_MIN_MEL_POWER))
    clamped_log_mel = namespace.maximum(log_mel, log_mel.max() - _DYNAMIC_RANGE_LOG10)
    return (clamped_log_mel + 4) / 4  # Whisper's affine map to approximately [-1, 1].


def _convert_hz_to_mel(frequency_hz: float) -> float:
    if frequency_hz < _BREAKPOINT_HZ:
        return frequency_hz * _BREAKPOINT_MEL / _BREAKPOINT_HZ
    return float(_BREAKPOINT_MEL + _MELS_PER_LOG_HZ * np.log(frequency_hz / _BREAKPOINT_HZ))


def _convert_mel_to_hz(mels: NDArray[np.float64]) -> NDArray[np.float64]:
    logarithmic_hz = _BREAKPOINT_HZ * np.exp((mels - _BREAKPOINT_MEL) / _MELS_PER_LOG_HZ)
    return np.where(mels < _BREAKPOINT_MEL, mels * _BREAKPOINT_HZ / _BREAKPOINT_MEL, logarithmic_hz)
