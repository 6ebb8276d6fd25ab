"""Automatic gain control for clips that can contain several speakers."""

import numpy as np
from numpy.typing import NDArray

from earguard.audio import SAMPLE_RATE
from earguard.audio.silence_detection import FRAME_SAMPLES, compute_frame_power, compute_sustained_power
from earguard.dsp.arrays import Array, convert_like, split_frames, to_numpy

MAX_UTTERANCE_S = 12.5
"""A clip of up to this duration is treated as a single utterance."""

_FRAME_SAMPLES = SAMPLE_RATE // 10
_SMOOTHING_FRAMES = 21
_MAX_GAIN = 10
_POWER_EPSILON = 1e-20
_MAX_IMPULSE_POWER_RATIO = 30
_IMPULSE_MARGIN_FRAMES = 1


def attenuate_impulses(waveform: Array) -> Array:
    """Limit clicks that are 15 dB above the loudest sustained sound, because they would set the level of the clip.

    A waveform without such a click is returned unchanged. Gradients treat the gain as constant.
    """
    frame_power = compute_frame_power(to_numpy(waveform))
    sustained_power = compute_sustained_power(frame_power)
    is_impulse = frame_power > _MAX_IMPULSE_POWER_RATIO * sustained_power
    if not sustained_power or not is_impulse.any():
        return waveform
    attenuation = np.pad(np.sqrt((frame_power / sustained_power).clip(min=1) ** is_impulse), _IMPULSE_MARGIN_FRAMES)
    attenuation = split_frames(attenuation, 2 * _IMPULSE_MARGIN_FRAMES + 1, 1).max(1)
    sample_attenuation = np.ones(len(waveform), np.float32)
    framed_length = len(attenuation) * FRAME_SAMPLES
    sample_attenuation[:framed_length] = _interpolate_frames(attenuation, framed_length)
    return waveform / convert_like(sample_attenuation, waveform)


def equalize_loudness(waveform: Array) -> Array:
    """Scale every 2 s of `waveform` toward its mean power, so that a noise floor does not mask a quiet speaker.

    A waveform of up to `MAX_UTTERANCE_S` is returned unchanged. Gradients treat the gain as constant.
    """
    if len(waveform) <= MAX_UTTERANCE_S * SAMPLE_RATE:
        return waveform
    frame_power = np.square(split_frames(to_numpy(waveform), _FRAME_SAMPLES, _FRAME_SAMPLES)).mean(1)
    kernel = np.ones(_SMOOTHING_FRAMES)
    local_power = np.convolve(frame_power, kernel, "same") / np.convolve(np.ones_like(frame_power), kernel, "same")
    gain = np.sqrt(frame_power.mean() / (local_power + _POWER_EPSILON)).clip(max=_MAX_GAIN)
    return waveform * convert_like(_interpolate_frames(gain, len(waveform)), waveform)


def _interpolate_frames(frame_values: NDArray[np.float64], sample_count: int) -> NDArray[np.float32]:
    """Interpolate linearly between the centers of equal frames that span `sample_count` samples."""
    positions = (np.arange(sample_count) + 0.5) * len(frame_values) / sample_count - 0.5
    return np.asarray(np.interp(positions, np.arange(len(frame_values)), frame_values), np.float32)
