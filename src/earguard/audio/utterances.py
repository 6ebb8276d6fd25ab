"""Division of a segment into utterances: at pauses, and around speech that is much quieter than the rest."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.silence_detection import FRAME_SAMPLES, compute_frame_power, compute_sustained_power
from earguard.audio.vad import CHUNK_SAMPLES, STRONG_PROBABILITY, WEAK_PROBABILITY, VoiceActivityDetector

_MIN_PAUSE_CHUNKS = 8
_MIN_SPEECH_CHUNKS = 8
_MIN_RETEST_CHUNKS = 30
_CERTAIN_PROBABILITY = 0.97

# These ratios are relative to the sustained power of the whole segment.
_LOUD_POWER_RATIO = 10 ** (-13 / 10)
QUIET_POWER_RATIO = 10 ** (-18 / 10)
_INAUDIBLE_POWER_RATIO = 10 ** (-45 / 10)
_MIN_QUIET_FRAMES = round(0.8 * SAMPLE_RATE / FRAME_SAMPLES)
_BOUNDARY_SEARCH_FRAMES = round(0.4 * SAMPLE_RATE / FRAME_SAMPLES)
_SMOOTHING_FRAMES = 5


def find_pauses(samples: Audio, vad: VoiceActivityDetector) -> list[int]:
    """Return the sample index at the center of each pause of 0.25 s that has 0.25 s of speech on both sides."""
    probabilities = vad.compute_probabilities(samples)
    # After louder speech, the state of the VAD suppresses quieter speech, so a long gap is tested again by itself.
    for start, end in list(_iter_runs(probabilities < _CERTAIN_PROBABILITY, _MIN_RETEST_CHUNKS)):
        gap = slice(start + _MIN_PAUSE_CHUNKS if start else 0, end)
        gap_probabilities = vad.compute_probabilities(samples[gap.start * CHUNK_SAMPLES : gap.stop * CHUNK_SAMPLES])
        probabilities[gap] = np.maximum(probabilities[gap], gap_probabilities)
    speech_counts = np.append(0, np.cumsum(probabilities >= STRONG_PROBABILITY))
    boundaries = []
    previous_end = 0
    for start, end in _iter_runs(probabilities < WEAK_PROBABILITY, _MIN_PAUSE_CHUNKS):
        count_before = speech_counts[start] - speech_counts[previous_end]
        count_after = speech_counts[-1] - speech_counts[end]
        if min(count_before, count_after) >= _MIN_SPEECH_CHUNKS:
            boundaries.append((start + end) * CHUNK_SAMPLES // 2)
            previous_end = end
    return boundaries


def find_quiet_speech(samples: Audio, vad: VoiceActivityDetector) -> list[tuple[int, int]]:
    """Return the sample ranges that are 18 to 45 dB below the loudest sound, and have speech at their own level."""
    frame_power = compute_frame_power(samples)
    if len(frame_power) < _MIN_QUIET_FRAMES:
        return []
    reference_power = compute_sustained_power(frame_power)
    padded_power = np.pad(frame_power, (_SMOOTHING_FRAMES // 2, (_SMOOTHING_FRAMES - 1) // 2), "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(padded_power, _SMOOTHING_FRAMES)
    is_quiet = np.median(windows, axis=1) < _LOUD_POWER_RATIO * reference_power
    smoothed_power = windows.mean(axis=1)
    sample_ranges = []
    for start, end in _iter_runs(is_quiet, _MIN_QUIET_FRAMES):
        # The edges hold the decay and the onset of the loud speech, so each boundary moves to the nearest pause.
        if start > 0:
            start += int(smoothed_power[start : start + _BOUNDARY_SEARCH_FRAMES].argmin())
        if end < len(frame_power):
            end -= int(smoothed_power[end - _BOUNDARY_SEARCH_FRAMES : end][::-1].argmin())
        power_ratio = compute_sustained_power(frame_power[start:end]) / reference_power
        if not _INAUDIBLE_POWER_RATIO < power_ratio < QUIET_POWER_RATIO:
            continue
        start_sample = start * FRAME_SAMPLES
        end_sample = end * FRAME_SAMPLES if end < len(frame_power) else len(samples)
        probabilities = vad.compute_probabilities(samples[start_sample:end_sample])
        if (probabilities >= STRONG_PROBABILITY).sum() >= _MIN_SPEECH_CHUNKS:
            sample_ranges.append((start_sample, end_sample))
    return sample_ranges


def _iter_runs(mask: NDArray[np.bool_], min_length: int) -> Iterator[tuple[int, int]]:
    """Yield the start and the exclusive end of each run of at least `min_length` true values."""
    change_indices = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    for start, end in pairwise(change_indices):
        if mask[start] and end - start >= min_length:
            yield start, end
