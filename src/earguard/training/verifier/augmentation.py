"""Batched random reverberation, equalization and noise. All randomness comes from PyTorch's global generator."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from earguard.audio import SAMPLE_RATE
from earguard.verifier.batching import create_length_mask
from earguard.verifier.features import normalize_level


class _Effect(NamedTuple):
    """The probability of an effect, and the range of its uniformly distributed parameter."""

    probability: float
    low: float
    high: float


_REVERBERATION_LEVEL_DB = _Effect(0.25, -15, 3)
_LOW_PASS_CUTOFF_HZ = _Effect(0.12, 3360, 4160)
_RECORDED_NOISE_SNR_DB = _Effect(0.25, 3, 25)
_COLORED_NOISE_SNR_DB = _Effect(0.3, 5, 35)
_BABBLE_SNR_DB = _Effect(0.1, 10, 25)
_IMPULSE_RESPONSE_SAMPLES = SAMPLE_RATE // 2
_MIN_RT60_S = 0.15
_MAX_RT60_S = 0.9
_LOW_PASS_TRANSITION_HZ = 53
_EQUALIZER_PROBABILITY = 0.6
_EQUALIZER_BAND_COUNT = 10
_EQUALIZER_STD_DB = 4
_MIN_RELATIVE_NOISE_FREQUENCY = 0.01


def sample_uniform(row_count: int, low: float, high: float, device: torch.device) -> Tensor:
    """Return uniform random values of shape (`row_count`, 1)."""
    return low + (high - low) * torch.rand(row_count, 1, device=device)


def sample_mask(row_count: int, probability: float, device: torch.device) -> Tensor:
    """Return a mask of shape (`row_count`, 1), in which each element is True with `probability`."""
    return torch.rand(row_count, 1, device=device) < probability


def augment_waveforms(waveforms: Tensor, lengths: Tensor, recorded_noise: Tensor | None) -> Tensor:
    """Return degraded waveforms at the normalized level, with the same zero padding.

    Args:
        waveforms: Shape (clips, samples).
        lengths: The unpadded length of each clip.
        recorded_noise: Concatenated noise recordings, shape (samples,), which are read cyclically.
    """
    row_count, padded_length = waveforms.shape
    device = waveforms.device
    is_signal = create_length_mask(lengths, padded_length)
    speech = normalize_level(_apply_random_filters(waveforms) * is_signal, lengths)
    babble = speech.roll(1, 0) + speech.roll(2, 0).flip(1)
    noises = [(_generate_colored_noise(speech), _COLORED_NOISE_SNR_DB), (babble, _BABBLE_SNR_DB)]
    if recorded_noise is not None:
        offsets = torch.randint(len(recorded_noise), (row_count, 1), device=device)
        indices = (offsets + torch.arange(padded_length, device=device)) % len(recorded_noise)
        noises.append((recorded_noise[indices], _RECORDED_NOISE_SNR_DB))

    mixture = speech
    for noise, effect in noises:
        is_applied, snr_db = _sample_effect(effect, row_count, device)
        gains = torch.where(is_applied, 10 ** (-snr_db / 20), 0)
        mixture = mixture + gains * normalize_level(noise * is_signal, lengths)
    return normalize_level(mixture, lengths)


def _sample_effect(effect: _Effect, row_count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    is_applied = sample_mask(row_count, effect.probability, device)
    return is_applied, sample_uniform(row_count, effect.low, effect.high, device)


def _apply_random_filters(waveforms: Tensor) -> Tensor:
    row_count, padded_length = waveforms.shape
    fft_size = padded_length + SAMPLE_RATE
    room_responses = torch.fft.rfft(_generate_impulse_responses(row_count, waveforms.device), fft_size)
    channel_gains = _generate_channel_gains(row_count, room_responses.shape[1], waveforms.device)
    filtered: Tensor = torch.fft.irfft(torch.fft.rfft(waveforms, fft_size) * room_responses * channel_gains)
    return filtered[:, :padded_length]


def _generate_impulse_responses(row_count: int, device: torch.device) -> Tensor:
    """Return a unit impulse for each row, some with a tail of exponentially decaying noise."""
    time_s = torch.arange(_IMPULSE_RESPONSE_SAMPLES, device=device) / SAMPLE_RATE
    decay_db = 60 * time_s / sample_uniform(row_count, _MIN_RT60_S, _MAX_RT60_S, device)
    tails = functional.normalize(torch.randn_like(decay_db) * 10 ** (-decay_db / 20), dim=1)
    is_applied, level_db = _sample_effect(_REVERBERATION_LEVEL_DB, row_count, device)
    impulse_responses = torch.where(is_applied, tails * 10 ** (level_db / 20), 0)
    impulse_responses[:, 0] = 1
    return impulse_responses


def _generate_channel_gains(row_count: int, bin_count: int, device: torch.device) -> Tensor:
    """Return the magnitude responses of a random equalizer and a telephone low-pass filter."""
    band_gains_db = _EQUALIZER_STD_DB * torch.randn(row_count, 1, _EQUALIZER_BAND_COUNT, device=device)
    gains_db = functional.interpolate(band_gains_db, bin_count, mode="linear", align_corners=True)[:, 0]
    gains = torch.where(sample_mask(row_count, _EQUALIZER_PROBABILITY, device), 10 ** (gains_db / 20), 1)
    is_applied, cutoff_hz = _sample_effect(_LOW_PASS_CUTOFF_HZ, row_count, device)
    frequencies_hz = torch.linspace(0, SAMPLE_RATE / 2, bin_count, device=device)
    low_pass_gains = torch.sigmoid((cutoff_hz - frequencies_hz) / _LOW_PASS_TRANSITION_HZ)
    return gains * torch.where(is_applied, low_pass_gains, 1)


def _generate_colored_noise(waveforms: Tensor) -> Tensor:
    """Return noise of the shape of `waveforms`, with a spectral slope between white and brown."""
    spectrum = torch.fft.rfft(torch.randn_like(waveforms))
    frequencies = torch.linspace(_MIN_RELATIVE_NOISE_FREQUENCY, 1, spectrum.shape[1], device=waveforms.device)
    exponents = sample_uniform(len(waveforms), -1, 0, waveforms.device)
    noise: Tensor = torch.fft.irfft(spectrum * frequencies**exponents)
    return noise
