"""Energy-based pause detection, for splitting a recording between words."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from earguard.audio import MAX_SEGMENT_SAMPLES, SAMPLE_RATE, Audio

FRAME_SAMPLES = SAMPLE_RATE // 50
"""The length of a 20 ms power frame. Frames do not overlap."""

_PAUSE_FRAMES = 15
"""The length of the moving average over frame power, and therefore the shortest detectable pause."""
_NEAR_MINIMUM_RATIO = 1.5
_SUSTAINED_FRAMES = 8

# Thresholds of `find_utterance_end`.
_MIN_ACTIVE_FRAMES_BEFORE = 100
_MIN_ACTIVE_FRAMES_AFTER = 40
_NOISE_FLOOR_RATIO = 2
_INAUDIBLE_POWER_RATIO = 1e-4
_MAX_PAUSE_POWER_RATIO = 0.25

# Thresholds of `find_quietest_pause`.
_ACTIVE_POWER_RATIO = 0.05
_MIN_ACTIVE_FRAMES_PER_SIDE = 25


def compute_frame_power(samples: Audio) -> NDArray[np.float64]:
    """Return the power of each complete frame, summed over the channels."""
    frame_count = len(samples) // FRAME_SAMPLES
    if frame_count == 0:
        return np.empty(0)
    squares = np.square(samples[: frame_count * FRAME_SAMPLES], dtype=np.float64)
    frame_power: NDArray[np.float64] = squares.reshape(frame_count, -1).sum(axis=1) / FRAME_SAMPLES
    return frame_power


def compute_sustained_power(frame_power: NDArray[np.float64]) -> float:
    """Return the power that is reached for 160 ms in total, which a click is too short to raise."""
    return float(np.sort(frame_power)[-_SUSTAINED_FRAMES:][0]) if len(frame_power) else 0.0


def split_utterances(samples: Audio) -> Iterator[Audio]:
    """Partition `samples` at pauses into utterances of at most `MAX_SEGMENT_SAMPLES`."""
    while len(samples):
        end = find_utterance_end(samples)
        yield samples[:end]
        samples = samples[end:]


def find_utterance_end(samples: Audio) -> int:
    """Return the sample index at which the first utterance ends, at most `MAX_SEGMENT_SAMPLES`.

    This is the center of the first pause with 2 s of activity before it and 0.8 s after it. Without such a pause,
    it is `len(samples)` if that fits in one segment, and otherwise the last quiet point of the segment's second half.
    """
    frame_power = compute_frame_power(samples[:MAX_SEGMENT_SAMPLES])
    if len(frame_power) < _MIN_ACTIVE_FRAMES_BEFORE + _MIN_ACTIVE_FRAMES_AFTER:
        return len(samples)
    smoothed_power = _smooth_power(frame_power)
    pause_index = _find_first_pause(smoothed_power)
    if pause_index is not None:
        return _to_sample_index(pause_index)
    if len(samples) <= MAX_SEGMENT_SAMPLES:
        return len(samples)
    second_half = np.arange(len(smoothed_power) // 2, len(smoothed_power))
    return _to_sample_index(int(_select_quietest(smoothed_power, second_half)[-1]))


def find_quietest_pause(samples: Audio) -> int | None:
    """Return the sample index of the quietest point with 0.5 s of activity on each side, or None if there is none."""
    frame_power = compute_frame_power(samples)
    if len(frame_power) < 2 * _MIN_ACTIVE_FRAMES_PER_SIDE:
        return None
    smoothed_power = _smooth_power(frame_power)
    active_before = np.cumsum(smoothed_power > _ACTIVE_POWER_RATIO * smoothed_power.mean())
    active_after = active_before[-1] - active_before
    candidate_indices = np.flatnonzero(np.minimum(active_before, active_after) >= _MIN_ACTIVE_FRAMES_PER_SIDE)
    if not len(candidate_indices):
        return None
    quietest_indices = _select_quietest(smoothed_power, candidate_indices)
    return _to_sample_index(int(quietest_indices[len(quietest_indices) // 2]))


def _find_first_pause(smoothed_power: NDArray[np.float64]) -> int | None:
    # A pause is near the noise floor and well below the mean power, so stationary noise contains none.
    mean_power = smoothed_power.mean()
    noise_floor = max(_NOISE_FLOOR_RATIO * smoothed_power.min(), _INAUDIBLE_POWER_RATIO * mean_power)
    is_pause = smoothed_power < min(noise_floor, _MAX_PAUSE_POWER_RATIO * mean_power)
    active_before = np.cumsum(~is_pause)
    active_after = active_before[-1] - active_before
    is_candidate = is_pause & (active_before >= _MIN_ACTIVE_FRAMES_BEFORE) & (active_after >= _MIN_ACTIVE_FRAMES_AFTER)
    if not is_candidate.any():
        return None
    pause_start = int(is_candidate.argmax())
    pause_length = int(is_candidate[pause_start:].argmin())
    return pause_start + pause_length // 2


def _select_quietest(smoothed_power: NDArray[np.float64], indices: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return those `indices` whose power is near the minimum over `indices`."""
    power = smoothed_power[indices]
    quietest_indices: NDArray[np.intp] = indices[power <= _NEAR_MINIMUM_RATIO * power.min()]
    return quietest_indices


def _smooth_power(frame_power: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.convolve(frame_power, np.full(_PAUSE_FRAMES, 1 / _PAUSE_FRAMES), "valid")


def _to_sample_index(smoothed_index: int) -> int:
    """Return the sample index at the center of a moving-average window."""
    return (smoothed_index + _PAUSE_FRAMES // 2) * FRAME_SAMPLES
