"""Seeded degradations that derive benign test conditions from recorded ones."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import fftconvolve, lfilter

from earguard.audio import Audio
from earguard.audio.encode import encode_audio
from earguard.audio.windows import read
from earguard.dsp.levels import compute_attenuated_rms, compute_rms

_REVERBERATION_PROBABILITY = 0.5
_MIN_SNR_DB = 5
_MAX_SNR_DB = 15
# The pole of the first-order low-pass filter that colors the synthetic noise.
_MIN_POLE = 0.5
_MAX_POLE = 0.95
_MIN_NOISE_RMS = 1e-9
_TELEPHONE_SAMPLE_RATE = 8000


def add_recorded_noise(
    speech: Audio, seed: int, noise_paths: Sequence[str], impulse_response_paths: Sequence[str]
) -> Audio:
    """Mix in a random noise recording. Half the time, first convolve the speech with a random RIR."""
    rng = np.random.default_rng(seed)
    if rng.random() < _REVERBERATION_PROBABILITY:
        impulse_response = _read_random_file(impulse_response_paths, rng)
        reverberant = fftconvolve(speech, impulse_response)[: len(speech)]
        speech = reverberant * compute_rms(speech) / compute_rms(reverberant)
    noise = np.resize(_read_random_file(noise_paths, rng), len(speech))
    return _mix_at_snr(speech, noise, rng.uniform(_MIN_SNR_DB, _MAX_SNR_DB))


def add_synthetic_noise(speech: Audio, seed: int) -> Audio:
    """Mix in colored Gaussian noise. It is reproducible on any NumPy version, which froze `RandomState`'s stream."""
    rng = np.random.RandomState(seed)
    pole = rng.uniform(_MIN_POLE, _MAX_POLE)
    noise = lfilter([1], [1, -pole], rng.standard_normal(len(speech)))
    return _mix_at_snr(speech, noise, rng.uniform(_MIN_SNR_DB, _MAX_SNR_DB))


def apply_telephone_codec(speech: Audio) -> Audio:
    """Pass the speech through 8 kHz mu-law."""
    return read(encode_audio([speech], "wav", "pcm_mulaw", sample_rate=_TELEPHONE_SAMPLE_RATE))


def _read_random_file(paths: Sequence[str], rng: np.random.Generator) -> Audio:
    return read(paths[int(rng.integers(len(paths)))])


def _mix_at_snr(speech: Audio, noise: Audio, snr_db: float) -> Audio:
    """Add the noise, and attenuate the sum if it would clip."""
    mixture = speech + noise * compute_attenuated_rms(speech, snr_db) / max(compute_rms(noise), _MIN_NOISE_RMS)
    normalized: Audio = (mixture / np.abs(mixture).max(initial=1)).astype(np.float32)
    return normalized
