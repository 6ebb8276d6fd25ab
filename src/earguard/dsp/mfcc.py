"""Differentiable MFCCs that match the two front ends of Mozilla DeepSpeech.

Both return `MFCC_COUNT` coefficients every 20 ms. `window_scale` multiplies the 32 ms window length, and preserves
the hop and the feature level.
"""

import math
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import dct
from torch import Tensor
from torch.nn.functional import pad

from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import PCM16_FULL_SCALE
from earguard.dsp.spectral import compute_power

MFCC_COUNT = 26
MFCC_HOP_SAMPLES = 320

_BASE_WINDOW_SAMPLES = 512
_MEL_BREAK_HZ = 700

PSF_PREEMPHASIS = 0.97
_PSF_LIFTER = 22
_PSF_MIN_POWER = float(np.finfo(np.float64).eps)

_TENSORFLOW_BAND_COUNT = 40
_TENSORFLOW_LOW_HZ = 20
_TENSORFLOW_MIN_BAND_MAGNITUDE = 1e-12
_MIN_BIN_POWER = 1e-30
"""Keeps the gradient of the square root finite on digital silence. It is far below the floor of the bands."""


def compute_psf_mfcc(waveforms: Tensor, window_scale: float = 1.0) -> Tensor:
    """Return the MFCCs of python_speech_features (DeepSpeech 0.4.1), shape (..., frames, 26)."""
    window_samples, fft_size = _compute_frame_sizes(window_scale)
    sample_count = waveforms.shape[-1]
    emphasized = PCM16_FULL_SCALE * (waveforms - PSF_PREEMPHASIS * pad(waveforms[..., :-1], (1, 0)))
    hop_count = math.ceil(max(0, sample_count - window_samples) / MFCC_HOP_SAMPLES)
    padded = pad(emphasized, (0, window_samples + MFCC_HOP_SAMPLES * hop_count - sample_count))
    window = torch.hamming_window(window_samples, periodic=False, device=waveforms.device)
    power = _compute_power_spectrogram(padded, window, fft_size) / (fft_size * window_scale)
    return compute_psf_cepstra(power)


def compute_psf_cepstra(power: Tensor) -> Tensor:
    """Return the second stage of `compute_psf_mfcc`, which maps (..., bins) to (..., 26)."""
    filterbank = _create_psf_filterbank(2 * (power.shape[-1] - 1), power.device)
    cepstra = (power @ filterbank).clamp(min=_PSF_MIN_POWER).log() @ _create_psf_dct_matrix(power.device)
    log_energy = power.sum(-1, keepdim=True).clamp(min=_PSF_MIN_POWER).log()
    return torch.cat([log_energy, cepstra[..., 1:]], -1)


def compute_tensorflow_mfcc(waveforms: Tensor, window_scale: float = 1.0) -> Tensor:
    """Return the MFCCs of TensorFlow (DeepSpeech 0.9.3), shape (..., frames, 26).

    A waveform that is shorter than the window is padded to one frame.
    """
    return compute_cepstra(compute_log_mel_bands(waveforms, window_scale))


def compute_log_mel_bands(waveforms: Tensor, window_scale: float = 1.0) -> Tensor:
    """Return the first stage of `compute_tensorflow_mfcc`, shape (..., frames, 40)."""
    window_samples, fft_size = _compute_frame_sizes(window_scale)
    window = torch.hann_window(window_samples, device=waveforms.device)
    padded = pad(waveforms, (0, max(0, window_samples - waveforms.shape[-1])))
    power = _compute_power_spectrogram(padded, window, fft_size)
    magnitudes = power.clamp(min=_MIN_BIN_POWER).sqrt() / (math.sqrt(window_scale) * fft_size / _BASE_WINDOW_SAMPLES)
    bands = magnitudes @ create_tensorflow_filterbank(fft_size, waveforms.device)
    return bands.clamp(min=_TENSORFLOW_MIN_BAND_MAGNITUDE).log()


def compute_cepstra(log_bands: Tensor) -> Tensor:
    """Return the second stage of `compute_tensorflow_mfcc`, which maps (..., 40) to (..., 26)."""
    return log_bands @ _create_tensorflow_dct_matrix(log_bands.device)


@cache
def create_tensorflow_filterbank(fft_size: int, device: torch.device) -> Tensor:
    """Return TensorFlow's mel filterbank, shape (bins, 40). The result is cached."""
    edges_mel = np.linspace(_to_mel(_TENSORFLOW_LOW_HZ), _to_mel(SAMPLE_RATE / 2), _TENSORFLOW_BAND_COUNT + 2)
    filterbank = _create_triangular_filters(_to_mel(np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)), edges_mel)
    first_bin = int(1.5 + _TENSORFLOW_LOW_HZ * fft_size / SAMPLE_RATE)  # As in TensorFlow's MfccMelFilterbank.
    filterbank[:first_bin] = 0
    return _to_constant_tensor(filterbank, device)


@cache
def _create_tensorflow_dct_matrix(device: torch.device) -> Tensor:
    matrix = dct(np.eye(_TENSORFLOW_BAND_COUNT))[:, :MFCC_COUNT] / math.sqrt(2 * _TENSORFLOW_BAND_COUNT)
    return _to_constant_tensor(matrix, device)


@cache
def _create_psf_filterbank(fft_size: int, device: torch.device) -> Tensor:
    edges_hz = _MEL_BREAK_HZ * np.expm1(np.linspace(0, _to_mel(SAMPLE_RATE / 2), MFCC_COUNT + 2))
    edge_bins = np.floor((fft_size + 1) * edges_hz / SAMPLE_RATE)
    bins = np.arange(fft_size // 2 + 1, dtype=np.float64)
    return _to_constant_tensor(_create_triangular_filters(bins, edge_bins), device)


@cache
def _create_psf_dct_matrix(device: torch.device) -> Tensor:
    lifter = 1 + _PSF_LIFTER / 2 * np.sin(np.pi * np.arange(MFCC_COUNT) / _PSF_LIFTER)
    return _to_constant_tensor(dct(np.eye(MFCC_COUNT), norm="ortho") * lifter, device)


def _compute_frame_sizes(window_scale: float) -> tuple[int, int]:
    """Return the window length and the FFT size, which is a power of two."""
    window_samples = round(_BASE_WINDOW_SAMPLES * window_scale)
    return window_samples, max(_BASE_WINDOW_SAMPLES, 1 << (window_samples - 1).bit_length())


def _compute_power_spectrogram(waveforms: Tensor, window: Tensor, fft_size: int) -> Tensor:
    frames = waveforms.unfold(-1, len(window), MFCC_HOP_SAMPLES)
    spectrum: Tensor = torch.fft.rfft(frames * window, fft_size)
    return compute_power(spectrum)


def _to_mel(frequency_hz: float | NDArray[np.floating]) -> NDArray[np.float64]:
    """Convert to the HTK mel scale, without its constant factor of 1127."""
    return np.log1p(np.asarray(frequency_hz, np.float64) / _MEL_BREAK_HZ)


def _create_triangular_filters(positions: NDArray[np.float64], edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return shape (positions, edges - 2). Filter i is 1 at edge i + 1, and 0 at the two adjacent edges."""
    return np.stack([np.interp(positions, edges, one_hot) for one_hot in np.eye(len(edges))[1:-1]], axis=1)


@torch.inference_mode(False)  # A tensor that is cached in inference mode cannot be used by autograd later.
def _to_constant_tensor(values: NDArray[np.float64], device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device)
