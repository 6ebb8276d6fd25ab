"""Random crops of a speech clip that split few words."""

import numpy as np
from numpy.typing import NDArray

from earguard.audio import SAMPLE_RATE, Audio
from earguard.dsp.levels import compute_rms

type PcmClip = NDArray[np.int16]

_CUT_FRAME_SAMPLES = SAMPLE_RATE // 20
_CUT_SEARCH_SAMPLES = 12 * _CUT_FRAME_SAMPLES
_MAX_CROP_ATTEMPT_COUNT = 4
_MIN_RELATIVE_CROP_RMS = 0.5
_LEVEL_STRIDE = 17
"""The minimum distance between the samples from which the RMS of a clip is estimated."""
_MAX_LEVEL_SAMPLES = 10_000


def sample_crop(clip: PcmClip, max_length: int, rng: np.random.Generator) -> Audio:
    """Return at most `max_length` samples, relative to the clip's RMS. Silent crops are drawn again."""
    clip_rms = max(_estimate_rms(clip), 1.0)
    crop = clip
    if len(clip) > max_length:
        for _ in range(_MAX_CROP_ATTEMPT_COUNT):
            crop = _cut_at_pauses(clip, max_length, rng)
            if _estimate_rms(crop) >= _MIN_RELATIVE_CROP_RMS * clip_rms:
                break
    return crop.astype(np.float32) / np.float32(clip_rms)


def _estimate_rms(clip: PcmClip) -> float:
    stride = max(_LEVEL_STRIDE, len(clip) // _MAX_LEVEL_SAMPLES)
    return compute_rms(clip[::stride].astype(np.float32))


def _cut_at_pauses(clip: PcmClip, max_length: int, rng: np.random.Generator) -> PcmClip:
    """Select a random window, and move each of its ends inward to the quietest frame so that few words are split."""
    search_length = min(_CUT_SEARCH_SAMPLES, max_length // 3)
    start = int(rng.integers(len(clip) - max_length + 1))
    start += _find_quietest_offset(clip[start : start + search_length])
    end = start + max_length
    if end < len(clip):
        end += _find_quietest_offset(clip[end - search_length : end]) - search_length
    return clip[start:end]


def _find_quietest_offset(samples: PcmClip) -> int:
    """Return the center of the frame with the least energy."""
    frame_count = len(samples) // _CUT_FRAME_SAMPLES
    frames = samples[: frame_count * _CUT_FRAME_SAMPLES].reshape(frame_count, -1)
    frame_index = int(np.square(frames, dtype=np.float32).sum(1).argmin())
    return frame_index * _CUT_FRAME_SAMPLES + _CUT_FRAME_SAMPLES // 2
