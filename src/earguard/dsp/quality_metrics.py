"""Objective quality metrics for attacked or purified audio."""

import warnings

import numpy as np
from numpy.typing import NDArray

from earguard.audio import SAMPLE_RATE, Audio
from earguard.dsp.levels import compute_snr_db
from earguard.dsp.padding import pad_left
from earguard.optional_dependencies import import_optional

_FRAME_SAMPLES = 512
_MIN_FRAME_SNR_DB = -10
_MAX_FRAME_SNR_DB = 35
# The noise epsilon is the smaller one, so that a silent, noise-free frame has the maximum SNR.
_SIGNAL_EPSILON = 1e-20
_NOISE_EPSILON = 1e-24
_MIN_STOI_SAMPLES = SAMPLE_RATE // 2


def measure_quality(reference: Audio, degraded: Audio) -> dict[str, float | None]:
    """Return the metrics "snr_db", "segmental_snr_db" and "stoi". An undefined metric is None.

    If `degraded` is longer than `reference`, the excess is treated as a prefix. If it is shorter, every metric is None.
    """
    if len(degraded) < len(reference):
        return dict.fromkeys(("snr_db", "segmental_snr_db", "stoi"))
    aligned_reference = pad_left(reference, len(degraded))
    noise = degraded - aligned_reference
    return {
        "snr_db": compute_snr_db(aligned_reference, noise),
        "segmental_snr_db": compute_segmental_snr_db(aligned_reference, noise),
        "stoi": compute_stoi(aligned_reference, degraded),
    }


def compute_segmental_snr_db(signal: Audio, noise: Audio) -> float | None:
    """Return the mean SNR of 32 ms frames, each clamped to [-10, 35] dB, or None if there is no complete frame."""
    frame_count = len(signal) // _FRAME_SAMPLES
    if frame_count == 0:
        return None
    signal_energy = _compute_frame_energy(signal, frame_count) + _SIGNAL_EPSILON
    noise_energy = _compute_frame_energy(noise, frame_count) + _NOISE_EPSILON
    return float(np.clip(10 * np.log10(signal_energy / noise_energy), _MIN_FRAME_SNR_DB, _MAX_FRAME_SNR_DB).mean())


def compute_stoi(reference: Audio, degraded: Audio) -> float | None:
    """Return the short-time objective intelligibility (Taal et al., 2011).

    It is None if `reference` is shorter than 0.5 s, or has less than 0.4 s of non-silent frames.
    """
    pystoi = import_optional("pystoi", "bench")
    if len(reference) < _MIN_STOI_SAMPLES or not reference.any():
        return None
    # With too few non-silent frames, pystoi warns and returns a placeholder value.
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        try:
            return float(pystoi.stoi(reference, degraded, SAMPLE_RATE))
        except RuntimeWarning:
            return None


def _compute_frame_energy(samples: Audio, frame_count: int) -> NDArray[np.float64]:
    squares = np.square(samples[: frame_count * _FRAME_SAMPLES], dtype=np.float64)
    frame_energy: NDArray[np.float64] = squares.reshape(frame_count, -1).sum(axis=1)
    return frame_energy
