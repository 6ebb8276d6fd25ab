"""Data augmentation that simulates other speakers, rooms, noise and microphones, without shifting any frame in time.

All random values come from PyTorch's global generator, which the training loop seeds for each step.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from earguard.audio import SAMPLE_RATE
from earguard.dsp.filters import convolve_fft
from earguard.dsp.levels import compute_tensor_rms
from earguard.dsp.mfcc import compute_cepstra, compute_log_mel_bands


class _Interval(NamedTuple):
    low: float
    high: float


_UNIT_INTERVAL = _Interval(0, 1)
_RMS_EPSILON = 1e-9

_REVERB_PROBABILITY = 0.25
_REVERB_SAMPLES = SAMPLE_RATE // 2
_RT60_S = _Interval(0.1, 0.7)
_RT60_AMPLITUDE_DECADES = 3
_REVERB_GAIN = _Interval(0.1, 1.2)

_NOISE_PROBABILITY = 0.6
_NOISE_SNR_DB = _Interval(12, 50)
_NOISE_SPECTRAL_EXPONENT = _Interval(-1, 0.2)
_NOISE_FREQUENCY_OFFSET = 0.005
"""In cycles per sample. It keeps a negative power of the frequency finite at 0 Hz."""

_WARP_SHIFT_BANDS = _Interval(-1.3, 1.3)
_WARP_KNOT_COUNT = 3
_WARP_EDGE_MARGIN = 1e-3
"""Keeps the upper neighbor of an interpolated position inside the last band."""
_EQUALIZER_LOG_GAIN = _Interval(-0.6, 0.6)
_EQUALIZER_KNOT_COUNT = 7
_LEVEL_LOG_GAIN = _Interval(-1.3, 1.0)

_FRAMES_PER_TIME_MASK = 70
_FREQUENCY_MASK_COUNT = 2
_MAX_MASK_WIDTH = 7
"""In frames for a time mask, and in bands for a frequency mask."""


def compute_augmented_mfccs(waveforms: Tensor, augmented_fraction: float) -> Tensor:
    """Compute the MFCCs of a batch, with random augmentation of its first clips.

    Args:
        waveforms: Shape (clips, samples).
        augmented_fraction: The fraction of the clips to augment, from 0 to 1.

    Returns:
        Shape (clips, frames, coefficients).
    """
    augmented_count = round(augmented_fraction * len(waveforms))
    log_mel_batches = []
    if augmented_count > 0:
        log_mel_batches.append(_compute_augmented_log_mel(waveforms[:augmented_count]))
    if augmented_count < len(waveforms):
        log_mel_batches.append(compute_log_mel_bands(waveforms[augmented_count:]))
    return compute_cepstra(torch.cat(log_mel_batches))


def _compute_augmented_log_mel(waveforms: Tensor) -> Tensor:
    waveforms = _add_reverberation(waveforms)
    waveforms = _add_colored_noise(waveforms)
    log_mel = compute_log_mel_bands(waveforms)
    log_mel = _warp_frequencies(log_mel)
    log_mel = _apply_random_equalizer(log_mel)
    return _apply_spec_augment(log_mel)


def _add_reverberation(waveforms: Tensor) -> Tensor:
    """Add reverberation to some clips, with exponentially decaying white noise as the impulse response."""
    clip_count, sample_count = waveforms.shape
    times_s = torch.arange(_REVERB_SAMPLES, device=waveforms.device) / SAMPLE_RATE
    white_noise = torch.randn(clip_count, _REVERB_SAMPLES, device=waveforms.device)
    rt60_s = _sample_uniform(waveforms, _RT60_S)
    decaying_noise = white_noise * 10 ** (-_RT60_AMPLITUDE_DECADES * times_s / rt60_s)
    gains = _sample_uniform(waveforms, _REVERB_GAIN)
    is_selected = _sample_uniform(waveforms, _UNIT_INTERVAL) < _REVERB_PROBABILITY
    gains = torch.where(is_selected, gains, 0)
    impulse_responses = gains * decaying_noise / decaying_noise.norm(dim=1, keepdim=True)
    return waveforms + convolve_fft(waveforms, impulse_responses)[:, :sample_count]


def _add_colored_noise(waveforms: Tensor) -> Tensor:
    """Add Gaussian noise with a power-law spectrum to some clips."""
    sample_count = waveforms.shape[1]
    fft_size = 1 << (sample_count - 1).bit_length()
    frequencies = torch.fft.rfftfreq(fft_size, device=waveforms.device) + _NOISE_FREQUENCY_OFFSET
    magnitudes = frequencies ** _sample_uniform(waveforms, _NOISE_SPECTRAL_EXPONENT)
    white_spectrum = torch.randn(magnitudes.shape, dtype=torch.complex64, device=waveforms.device)
    noise = torch.fft.irfft(white_spectrum * magnitudes)

    noise_rms = compute_tensor_rms(noise, dim=1) + _RMS_EPSILON
    signal_rms = compute_tensor_rms(waveforms, dim=1) + _RMS_EPSILON
    snr_db = _sample_uniform(waveforms, _NOISE_SNR_DB)
    noise = noise[:, :sample_count] / noise_rms * signal_rms * 10 ** (-snr_db / 20)
    is_selected = _sample_uniform(waveforms, _UNIT_INTERVAL) < _NOISE_PROBABILITY
    return waveforms + torch.where(is_selected, noise, 0)


def _warp_frequencies(log_mel: Tensor) -> Tensor:
    """Apply vocal tract length perturbation (VTLP) to log-mel features of shape (clips, frames, bands)."""
    band_count = log_mel.shape[2]
    shifts = _sample_band_curves(log_mel, _WARP_SHIFT_BANDS, _WARP_KNOT_COUNT)
    positions = torch.arange(band_count, device=log_mel.device) + shifts
    positions = positions.clamp(0, band_count - 1 - _WARP_EDGE_MARGIN).expand_as(log_mel)
    lower_bands = positions.long()
    return torch.lerp(log_mel.gather(2, lower_bands), log_mel.gather(2, lower_bands + 1), positions.frac())


def _apply_random_equalizer(log_mel: Tensor) -> Tensor:
    """Simulate another microphone frequency response and another recording level."""
    band_gains = _sample_band_curves(log_mel, _EQUALIZER_LOG_GAIN, _EQUALIZER_KNOT_COUNT)
    level_gains = _sample_uniform(log_mel, _LEVEL_LOG_GAIN, shape=(1, 1))
    return log_mel + band_gains + level_gains


def _apply_spec_augment(log_mel: Tensor) -> Tensor:
    """Apply SpecAugment (Park et al., 2019), filling the masked values with the median spectrum of the clip."""
    _, frame_count, band_count = log_mel.shape
    time_mask = _sample_masks(log_mel, frame_count, frame_count // _FRAMES_PER_TIME_MASK)
    frequency_mask = _sample_masks(log_mel, band_count, _FREQUENCY_MASK_COUNT)
    is_masked = time_mask[:, :, None] | frequency_mask[:, None]
    return torch.where(is_masked, log_mel.median(1, keepdim=True).values, log_mel)


def _sample_masks(batch: Tensor, length: int, mask_count: int) -> Tensor:
    """Return the union of `mask_count` random intervals for each clip, as booleans of shape (clips, length)."""
    starts = _sample_uniform(batch, _Interval(-_MAX_MASK_WIDTH, length), shape=(mask_count, 1))
    widths = _sample_uniform(batch, _Interval(0, _MAX_MASK_WIDTH), shape=(mask_count, 1))
    indices = torch.arange(length, device=batch.device)
    return ((indices >= starts) & (indices < starts + widths)).any(1)


def _sample_band_curves(log_mel: Tensor, interval: _Interval, knot_count: int) -> Tensor:
    """Return a random piecewise linear curve over the bands for each clip, shape (clips, 1, bands)."""
    knots = _sample_uniform(log_mel, interval, shape=(1, knot_count))
    return interpolate(knots, log_mel.shape[2], mode="linear", align_corners=True)


def _sample_uniform(batch: Tensor, interval: _Interval, shape: tuple[int, ...] = (1,)) -> Tensor:
    """Return uniform random values of shape (len(batch), *shape), on the device of `batch`."""
    return interval.low + (interval.high - interval.low) * torch.rand(len(batch), *shape, device=batch.device)
