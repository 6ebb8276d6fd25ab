"""Reading an audio source as mono 16 kHz samples. `earguard.audio.windows.read` is public API."""

from collections.abc import Iterator

import numpy as np

from earguard.audio import MAX_SEGMENT_SAMPLES, SAMPLE_RATE, Audio, AudioSource
from earguard.audio.decode import open_audio
from earguard.audio.segments import split_segments
from earguard.errors import LimitError

_MAX_GAP_FILL_SAMPLES = 600 * SAMPLE_RATE
"""The total length of the zeros that replace timestamp gaps, which a small file can make arbitrarily long."""


def read(source: AudioSource, sample_rate: int | None = None, *, max_s: float | None = None) -> Audio:
    """Decode `source` into one mono 16 kHz float32 array with values in [-1, 1].

    All audio tracks are mixed. Timestamp gaps are filled with zeros, up to 10 minutes in total.

    Args:
        source: A path, the content of an audio file, a binary file object, or an array of samples.
        sample_rate: The sample rate in Hz. It is required for an array, and invalid for any other source.
        max_s: The maximum duration. Decoding stops at the first segment that exceeds it.

    Raises:
        AudioError: If `source` is not audio, or is corrupt.
        LimitError: If the duration, the sample rate, the channel count or the track count is out of range.
        NotFoundError: If `source` is a path that cannot be opened.
        UsageError: If `source` has an unsupported type, or `sample_rate` does not match that type.
    """
    chunks = list(stream_mono(source, sample_rate, max_s=max_s))
    return np.concatenate(chunks) if chunks else np.empty(0, np.float32)


def stream_mono(source: AudioSource, sample_rate: int | None = None, *, max_s: float | None = None) -> Iterator[Audio]:
    """Yield the samples that `read` returns one segment at a time, with bounded memory use."""
    end_index = 0
    remaining_fill_length = _MAX_GAP_FILL_SAMPLES
    with open_audio(source, sample_rate) as stream_blocks:
        for segment in split_segments(stream_blocks(), separate_speakers=False):
            if max_s is not None and segment.start_s + segment.duration_s > max_s:
                raise LimitError(f"the clip is longer than the limit of {max_s:g} s")
            start_index = round(segment.start_s * SAMPLE_RATE)
            fill_length = min(max(0, start_index - end_index), remaining_fill_length)
            for offset in range(0, fill_length, MAX_SEGMENT_SAMPLES):
                yield np.zeros(min(MAX_SEGMENT_SAMPLES, fill_length - offset), np.float32)
            yield segment.samples
            remaining_fill_length -= fill_length
            end_index = start_index + len(segment.samples)
