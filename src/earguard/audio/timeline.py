"""Positioning of decoded blocks on a recording's timeline: timestamp gaps, and the alignment of tracks.

A gap is stored as a length and never as samples, so its cost does not depend on its duration.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby
from typing import NamedTuple

import numpy as np

from earguard.audio import Audio

_TIMESTAMP_TOLERANCE_S = 0.25
"""A smaller difference between a timestamp and the sample count is attributed to encoder delay or jitter."""
_MIN_RUN_S = 0.25
"""The duration of consistent timestamps that confirms a discontinuity.

Otherwise, one corrupt timestamp would shift all later audio, and a gap after each packet would hide speech.
"""


class SourceBlock(NamedTuple):
    """Samples of one track, of shape (samples, channels), before resampling."""

    sample_rate: int
    samples: Audio
    gap_s: float = 0.0
    """The duration without audio that precedes the block."""

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate


class TimedBlock(NamedTuple):
    """A block and its timestamp relative to the start of the container, if it has one."""

    block: SourceBlock
    start_s: float | None


class Block(NamedTuple):
    """Samples at `SAMPLE_RATE`, of shape (samples, channels), with the channels of all tracks in track order."""

    samples: Audio
    gap_length: int = 0
    """The number of sample periods without audio that precede the block."""
    track_boundaries: tuple[int, ...] = ()
    """The index of the first channel of each track after the first."""


def detect_gaps(timed_blocks: Iterable[TimedBlock]) -> Iterator[SourceBlock]:
    """Yield every block in decoding order, with `gap_s` set where the timestamps jump forward.

    After a backward jump, as in concatenated files, the audio continues without a gap or an overlap.
    """
    expected_start_s = 0.0
    for blocks, start_s in _split_runs(timed_blocks):
        if start_s is not None and abs(start_s - expected_start_s) > _TIMESTAMP_TOLERANCE_S:
            blocks[0] = blocks[0]._replace(gap_s=max(0.0, start_s - expected_start_s))
            expected_start_s = start_s
        expected_start_s += sum(block.duration_s for block in blocks)
        yield from blocks


def group_contiguous[Item](
    blocks: Iterable[Item], get_format: Callable[[Item], Hashable], has_gap: Callable[[Item], bool]
) -> Iterator[tuple[Item, Iterator[Item]]]:
    """Yield each group of consecutive blocks with one format and no inner gap, as (first block, all blocks)."""
    gap_count = 0

    def get_key(block: Item) -> Hashable:
        nonlocal gap_count
        gap_count += has_gap(block)
        return gap_count, get_format(block)

    for _, group in groupby(blocks, get_key):
        first_block = next(group)
        yield first_block, chain([first_block], group)  # noqa: B031


def merge_tracks(tracks: Sequence[Iterator[Block]]) -> Iterator[Block]:
    """Stack the channels of `tracks`. A track is zero where it has no audio, and a gap in all tracks remains a gap."""
    readers = [_TrackReader(track) for track in tracks]
    while active_readers := [reader for reader in readers if len(reader.samples)]:
        gap_length = min(reader.gap_length for reader in active_readers)
        for reader in active_readers:
            reader.gap_length -= gap_length
        length = min(reader.gap_length or len(reader.samples) for reader in active_readers)
        track_samples = [reader.read_samples(length) for reader in readers]
        track_boundaries = tuple(accumulate(samples.shape[1] for samples in track_samples[:-1]))
        yield Block(np.hstack(track_samples), gap_length, track_boundaries)


class _TrackReader:
    """The unread part of a track's current block. `samples` is empty only at the end of the track."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self.samples: Audio = np.empty((0, 1), np.float32)
        self.gap_length = 0
        self._blocks = blocks
        self._load_block()

    def read_samples(self, length: int) -> Audio:
        """Consume `length` samples, which must all be in the gap, in `samples`, or after the end of the track."""
        if self.gap_length or not len(self.samples):
            self.gap_length = max(0, self.gap_length - length)
            return np.zeros((length, self.samples.shape[1]), np.float32)
        samples, self.samples = self.samples[:length], self.samples[length:]
        self._load_block()
        return samples

    def _load_block(self) -> None:
        while not len(self.samples) and (block := next(self._blocks, None)) is not None:
            self.samples = block.samples
            self.gap_length += block.gap_length


def _split_runs(timed_blocks: Iterable[TimedBlock]) -> Iterator[tuple[list[SourceBlock], float | None]]:
    """Yield runs of blocks with consistent timestamps, and their start times.

    A run ends when it reaches `_MIN_RUN_S`. One that ends earlier, at a discontinuity, has the start time None.
    """
    run: list[SourceBlock] = []
    run_start_s = None
    duration_s = 0.0
    for block, start_s in timed_blocks:
        deviation_s = 0.0 if start_s is None or run_start_s is None else start_s - run_start_s - duration_s
        if run and abs(deviation_s) > _TIMESTAMP_TOLERANCE_S:
            yield run, None
            run = []
        if not run:
            run_start_s, duration_s = start_s, 0.0
        run.append(block)
        duration_s += block.duration_s
        if duration_s >= _MIN_RUN_S:
            yield run, run_start_s
            run = []
    if run:
        yield run, None
