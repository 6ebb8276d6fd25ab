"""Conversion of multichannel blocks to mono without losing a speaker."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earguard.audio import Audio

_FRAME_SAMPLES = 512
_INVERTED_POLARITY_CORRELATION = -0.5
"""A channel is inverted if its correlation with the loudest channel is below this value."""
_SAME_SPEAKER_SIMILARITY = 0.5
"""Two channels carry the same speaker if their magnitude spectrograms have at least this cosine similarity."""
_DUPLICATE_TRACK_SIMILARITY = 0.7
"""The same threshold for tracks. It is higher, because a dubbed track shares its background with the original."""
_MAX_TRACK_LAG_FRAMES = 4
"""The largest offset between duplicate tracks, whose codecs can have different delays."""
_REFERENCE_POWER_QUANTILE = 0.95
_ACTIVE_POWER_RATIO = 0.02
"""A frame is active if its power exceeds this fraction of the reference power."""
_MIN_OVERLAP_RATIO = 0.25
_MIN_QUIET_SPEAKER_POWER_RATIO = 10 ** (-36 / 10)
"""A channel that is at most this far below the other is also tested at its own level."""
_NOISE_FLOOR_QUANTILE = 0.1
_MIN_NOISE_FLOOR_RATIO = 30
_MIN_QUIET_SPEAKER_FRAMES = 15

type _Spectrogram = NDArray[np.float64]


class MonoSignal(NamedTuple):
    """Mono samples, and the index of their first source channel, or None if they represent the whole block."""

    samples: Audio
    channel: int | None = None


def downmix_channels(block: Audio) -> Audio:
    """Average the channels of `block`, shape (samples, channels), and attenuate the result into [-1, 1].

    Channels that would cancel the loudest channel are inverted first.
    """
    mono = block[:, 0] if block.shape[1] == 1 else block @ _compute_mix_weights(block)
    return np.ascontiguousarray(mono / max(1.0, float(np.abs(mono).max(initial=0))), np.float32)


def split_speakers(block: Audio, track_boundaries: Sequence[int] = ()) -> list[MonoSignal]:
    """Return the channels and tracks of `block` separately if their speakers overlap, or otherwise one downmix.

    Args:
        block: Samples of shape (samples, channels).
        track_boundaries: The index of the first channel of each track after the first.
    """
    if len(block) >= _FRAME_SAMPLES:
        if track_boundaries and block.any():
            return _split_tracks(block, track_boundaries)
        if block.shape[1] > 1:
            magnitudes = list(_compute_magnitudes(block.T))
            signals = [MonoSignal(block[:, index], index) for index in range(block.shape[1])]
            if speakers := _separate_overlapping_signals(signals, magnitudes, _is_same_speaker):
                return speakers
    return [MonoSignal(downmix_channels(block))]


def _split_tracks(block: Audio, track_boundaries: Sequence[int]) -> list[MonoSignal]:
    """Omit the tracks that are all zeros, and mix duplicates into one signal."""
    signals = [
        MonoSignal(samples, first_channel + (channel or 0))
        for first_channel, track in zip((0, *track_boundaries), np.hsplit(block, track_boundaries), strict=True)
        if track.any()
        for samples, channel in split_speakers(track)
    ]
    if len(signals) == 1:
        return signals
    # Tracks have independent gains. Without normalization, a quiet track would count as inactive.
    magnitudes = [_compute_magnitudes(_normalize_peak(signal.samples)) for signal in signals]
    return _separate_overlapping_signals(signals, magnitudes, _is_duplicate_track) or [
        MonoSignal(_mix_signals(signals))
    ]


def _separate_overlapping_signals(
    signals: Sequence[MonoSignal],
    magnitudes: Sequence[_Spectrogram],
    is_duplicate: Callable[[_Spectrogram, _Spectrogram], bool],
) -> list[MonoSignal]:
    """Return one mix for each group of duplicates that are not all zeros, or nothing if no two groups overlap."""
    groups: list[list[int]] = []
    for index, magnitude in enumerate(magnitudes):
        if not magnitude.any():
            continue
        group = next((group for group in groups if is_duplicate(magnitudes[group[0]], magnitude)), None)
        if group is None:
            groups.append([index])
        else:
            group.append(index)
    group_pairs = combinations([magnitudes[group[0]] for group in groups], 2)
    if not any(_has_simultaneous_activity(*pair) for pair in group_pairs):
        return []
    return [
        MonoSignal(_mix_signals([signals[index] for index in group]), signals[group[0]].channel) for group in groups
    ]


def _mix_signals(signals: Sequence[MonoSignal]) -> Audio:
    return downmix_channels(np.stack([signal.samples for signal in signals], axis=1))


def _normalize_peak(samples: Audio) -> Audio:
    return samples / (float(np.abs(samples).max()) or 1.0)


def _compute_mix_weights(block: Audio) -> Audio:
    gram_matrix = block.T @ block
    energy = gram_matrix.diagonal()
    loudest_index = energy.argmax()
    threshold = _INVERTED_POLARITY_CORRELATION * np.sqrt(energy) * np.sqrt(energy[loudest_index])
    polarity = np.where(gram_matrix[loudest_index] < threshold, -1, 1)
    weights: Audio = (polarity / block.shape[1]).astype(np.float32)
    return weights


def _compute_magnitudes(samples: Audio) -> _Spectrogram:
    """Return the magnitude spectrogram along the last axis, with shape (..., frames, bins)."""
    frame_count = samples.shape[-1] // _FRAME_SAMPLES
    frames = samples[..., : frame_count * _FRAME_SAMPLES].reshape(*samples.shape[:-1], frame_count, _FRAME_SAMPLES)
    # Phase is discarded, because two microphones that record one speaker differ mainly in phase.
    return np.abs(np.fft.rfft(frames * np.hanning(_FRAME_SAMPLES)))


def _is_similar(first: _Spectrogram, second: _Spectrogram, min_cosine_similarity: float) -> bool:
    return bool((first * second).sum() >= min_cosine_similarity * np.linalg.norm(first) * np.linalg.norm(second))


def _is_duplicate_track(first: _Spectrogram, second: _Spectrogram) -> bool:
    lags = range(-_MAX_TRACK_LAG_FRAMES, _MAX_TRACK_LAG_FRAMES + 1)
    return any(_is_similar(first, np.roll(second, lag, axis=0), _DUPLICATE_TRACK_SIMILARITY) for lag in lags)


def _is_same_speaker(first: _Spectrogram, second: _Spectrogram) -> bool:
    return _is_similar(first, second, _SAME_SPEAKER_SIMILARITY)


def _has_simultaneous_activity(first: _Spectrogram, second: _Spectrogram) -> bool:
    frame_power = (np.stack([first, second]) ** 2).sum(axis=2)
    is_active = frame_power > _ACTIVE_POWER_RATIO * np.quantile(frame_power, _REFERENCE_POWER_QUANTILE)
    if _has_overlap(is_active):
        return True

    # At its own level, a quiet speaker differs from stationary noise by rising above the channel's noise floor.
    noise_floors, levels = np.quantile(frame_power, [_NOISE_FLOOR_QUANTILE, _REFERENCE_POWER_QUANTILE], axis=1)
    if levels.min() < _MIN_QUIET_SPEAKER_POWER_RATIO * levels.max():
        return False
    is_active |= frame_power > np.maximum(_ACTIVE_POWER_RATIO * levels, _MIN_NOISE_FLOOR_RATIO * noise_floors)[:, None]
    return bool(is_active.all(axis=0).sum() >= _MIN_QUIET_SPEAKER_FRAMES) and _has_overlap(is_active)


def _has_overlap(is_active: NDArray[np.bool_]) -> bool:
    """Test the activity of two signals, shape (2, frames)."""
    return bool(is_active.all(axis=0).sum() > _MIN_OVERLAP_RATIO * is_active.sum(axis=1).min())
