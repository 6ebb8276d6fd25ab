"""Splitting a stream of any length into segments that a recognizer processes in one pass."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from earguard.audio import MAX_SEGMENT_SAMPLES, MIN_SAMPLES, SAMPLE_RATE, Audio
from earguard.audio.channels import MonoSignal, downmix_channels, split_speakers
from earguard.audio.silence_detection import FRAME_SAMPLES, compute_frame_power, find_utterance_end, split_utterances
from earguard.audio.timeline import Block, group_contiguous

_SILENT_POWER_RATIO = 1e-4
"""A frame is silent if its power is at most this fraction of the segment's peak frame power."""
_SILENCE_ALLOWANCE_S = 7
"""The total duration of the pauses that one segment of continuous speech can contain."""
_MIN_SPLIT_GAP_SAMPLES = SAMPLE_RATE
"""A timestamp gap of at least this length ends a segment. A shorter one, such as packet loss, is filled with zeros."""


@dataclass(frozen=True)
class Segment:
    """A mono section of a recording, at most `MAX_SEGMENT_S` long."""

    start_s: float
    samples: Audio
    channel: int | None = None
    """The zero-based index of the source channel, counted across tracks, or None for a downmix or a mono recording.

    A separated track has the index of its first channel, and duplicates have the lowest of their indices.
    """
    is_quiet: bool = False
    """Whether it was split from much louder sound, and so may be a background."""

    @property
    def duration_s(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    @property
    def active_duration_s(self) -> float:
        """The duration, excluding silence beyond the allowance for pauses in speech."""
        frame_power = compute_frame_power(self.samples)
        silent_frame_count = int((frame_power <= _SILENT_POWER_RATIO * frame_power.max(initial=0)).sum())
        silence_s = silent_frame_count * FRAME_SAMPLES / SAMPLE_RATE
        return self.duration_s - max(0, silence_s - _SILENCE_ALLOWANCE_S)

    @property
    def is_blank(self) -> bool:
        """Whether the segment is constant or shorter than `MIN_SAMPLES`, and therefore needs no inference."""
        return len(self.samples) < MIN_SAMPLES or self.samples.min() == self.samples.max()

    def split_at(self, sample_indices: Iterable[int]) -> list[Segment]:
        """Return the parts between `sample_indices`, which may be in any order and may include either end."""
        boundaries = sorted({0, *sample_indices, len(self.samples)})
        return [
            replace(self, start_s=self.start_s + start / SAMPLE_RATE, samples=self.samples[start:end])
            for start, end in pairwise(boundaries)
        ]


def join_segments(segments: Sequence[Segment]) -> Segment:
    """Concatenate adjacent segments of one channel."""
    return replace(segments[0], samples=np.concatenate([segment.samples for segment in segments]))


def split_segments(blocks: Iterable[Block | Audio], *, separate_speakers: bool = True) -> Iterator[Segment]:
    """Yield segments in time order that cover the stream, except for its timestamp gaps.

    A recording of up to `MAX_SEGMENT_S` is one segment. A longer one is split into single utterances, because
    Whisper often omits an utterance from an input that contains several.

    Args:
        blocks: Decoded blocks. An array of shape (samples, channels) is a block with one track and no gap.
        separate_speakers: Yield one segment per channel or track, with equal `start_s`, where speakers overlap.
    """
    start_index = 0
    for first_block, contiguous_blocks in group_contiguous(
        (block if isinstance(block, Block) else Block(block) for block in blocks),
        lambda block: (block.samples.shape[1], block.track_boundaries),
        lambda block: block.gap_length >= _MIN_SPLIT_GAP_SAMPLES,
    ):
        start_index += first_block.gap_length
        for section in _split_sections(_fill_inner_gaps(contiguous_blocks)):
            if separate_speakers:
                signals = split_speakers(section, first_block.track_boundaries)
            else:
                signals = [MonoSignal(downmix_channels(section))]
            for samples, channel in signals:
                yield Segment(start_index / SAMPLE_RATE, samples, channel)
            start_index += len(section)


def _fill_inner_gaps(blocks: Iterable[Block]) -> Iterator[Audio]:
    """Yield the samples of `blocks`, with zeros for the gap before each block except the first."""
    for index, block in enumerate(blocks):
        if index and block.gap_length:
            yield np.zeros((block.gap_length, block.samples.shape[1]), np.float32)
        yield block.samples


def _split_sections(blocks: Iterable[Audio]) -> Iterator[Audio]:
    """Regroup blocks with equal channel counts into multichannel sections."""
    buffered_blocks: list[Audio] = []
    buffered_length = 0
    is_split = False
    for block in blocks:
        buffered_blocks.append(block)
        buffered_length += len(block)
        while buffered_length > MAX_SEGMENT_SAMPLES:
            is_split = True
            buffered = np.concatenate(buffered_blocks) if len(buffered_blocks) > 1 else buffered_blocks[0]
            end = find_utterance_end(buffered)
            yield buffered[:end]
            buffered_blocks = [buffered[end:]]
            buffered_length -= end
    if buffered_length:
        remainder = np.concatenate(buffered_blocks)
        yield from split_utterances(remainder) if is_split else [remainder]
