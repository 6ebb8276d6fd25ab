"""Streaming decoding of any audio source into 16 kHz blocks of shape (samples, channels)."""

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import soxr
from numpy.typing import NDArray

from earguard.audio import SAMPLE_RATE, Audio, AudioSource
from earguard.audio.container import decode_tracks
from earguard.audio.timeline import Block, SourceBlock, group_contiguous, merge_tracks
from earguard.audio.wav import PCM16_FULL_SCALE
from earguard.errors import AudioError, LimitError, NotFoundError, UsageError

MIN_SAMPLE_RATE = 1_000
MAX_SAMPLE_RATE = 768_000
MAX_CHANNELS = 64

_MAX_SAMPLE_MAGNITUDE = 2.0**32
_MAX_VALUES_PER_S = 2 * 48_000
"""The data rate of 48 kHz stereo. It bounds the decoding cost of a short clip with a high rate or channel count."""
_ARRAY_BLOCK_SAMPLES = 1 << 16

type BlockStreamFactory = Callable[[], Iterator[Block]]
"""Each call returns a stream of blocks from the start of the source."""


@contextmanager
def open_audio(source: AudioSource, sample_rate: int | None = None) -> Iterator[BlockStreamFactory]:
    """Open `source` for repeated streaming. Decoding errors are raised during iteration.

    Args:
        source: The audio to decode.
        sample_rate: The sample rate in Hz. It is required for an array, and invalid for any other source.
    """
    if hasattr(source, "__array__"):
        if sample_rate is None:
            raise UsageError("an array source requires sample_rate=")
        samples = _convert_to_float(_arrange_channels_last(np.asarray(source)))
        yield lambda: _resample_blocks(_split_array(samples, sample_rate))
    elif sample_rate is not None:
        raise UsageError(f"sample_rate={sample_rate} applies only to arrays; encoded audio specifies its sample rate")
    else:
        with open_binary(source) as file, ensure_seekable(file) as seekable_file:
            yield lambda: _decode_file(seekable_file)


def check_duration(content: bytes, max_s: float) -> None:
    """Raise `LimitError` if the encoded audio in `content` is longer than `max_s`.

    The header is untrusted, so the audio is decoded, without resampling and only up to the limit. The duration
    includes timestamp gaps, and the sample count includes all tracks.
    """
    value_count = 0
    for track in decode_tracks(io.BytesIO(content)):
        duration_s = 0.0
        for block in track:
            duration_s += block.gap_s + block.duration_s
            value_count += block.samples.size
            if duration_s > max_s:
                raise LimitError(f"the clip is longer than the limit of {max_s:g} s")
            if value_count > _MAX_VALUES_PER_S * max_s:
                raise LimitError(f"the clip has more samples than the limit, {max_s:g} s of stereo at 48 kHz")


@contextmanager
def open_binary(source: Any) -> Iterator[IO[bytes]]:
    """Yield a binary file object for `source`. A file object that the caller passed is left open."""
    if isinstance(source, bytes | bytearray | memoryview):
        yield io.BytesIO(source)
    elif isinstance(source, str | os.PathLike):
        with _open_path(source) as file:
            yield file
    elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        yield source
    else:
        raise UsageError(f"audio must be a path, bytes, a binary file or an array, not {type(source).__name__}")


def _open_path(path: str | os.PathLike[str]) -> IO[bytes]:
    try:
        return open(path, "rb")
    except (OSError, ValueError) as error:
        raise NotFoundError(f"cannot open the file: {getattr(error, 'strerror', error)}") from error


@contextmanager
def ensure_seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Spool a pipe to a temporary file, because formats such as M4A store their index at the end."""
    if hasattr(file, "seekable") and file.seekable():
        yield file
    else:
        with tempfile.TemporaryFile() as spool_file:
            shutil.copyfileobj(file, spool_file)
            yield spool_file


def _decode_file(file: IO[bytes]) -> Iterator[Block]:
    for block in merge_tracks([_resample_blocks(track) for track in decode_tracks(file)]):
        _check_channel_count(block.samples.shape[1])
        yield block


def _arrange_channels_last(array: NDArray[Any]) -> NDArray[Any]:
    """Return shape (samples, channels). The shorter non-empty axis of a 2-D array is the channel axis."""
    if array.ndim == 1:
        return array[:, None]
    if array.ndim != 2:
        raise AudioError(f"an audio array must have 1 or 2 dimensions, not shape {array.shape}")
    row_count, column_count = array.shape
    return array.T if 0 < row_count < column_count or column_count == 0 else array


def _convert_to_float(array: NDArray[Any]) -> Audio:
    if array.dtype.kind == "f":
        return array.astype(np.float32, copy=False)
    if array.dtype.kind not in "iu":
        raise AudioError(f"an audio array must contain floats or PCM integers, not {array.dtype}")
    full_scale = 2.0 ** (8 * array.dtype.itemsize - 1)
    if array.dtype.kind == "u":
        return np.asarray(array / full_scale - 1, np.float32)
    # `np.array` converts a list of 16-bit samples to int64, so a wider type can contain 16-bit PCM.
    if full_scale > PCM16_FULL_SCALE and _is_within_pcm16_range(array):
        full_scale = PCM16_FULL_SCALE
    return array.astype(np.float32) / np.float32(full_scale)


def _is_within_pcm16_range(array: NDArray[Any]) -> bool:
    return bool(array.size and array.min() >= -PCM16_FULL_SCALE and array.max() < PCM16_FULL_SCALE)


def _split_array(samples: Audio, sample_rate: int) -> Iterator[SourceBlock]:
    for start in range(0, len(samples), _ARRAY_BLOCK_SAMPLES):
        yield SourceBlock(sample_rate, samples[start : start + _ARRAY_BLOCK_SAMPLES])


def _resample_blocks(blocks: Iterable[SourceBlock]) -> Iterator[Block]:
    # The sample rate and the channel count can change within a stream of concatenated recordings.
    for first_block, contiguous_blocks in group_contiguous(
        blocks, lambda block: (block.sample_rate, block.samples.shape[1]), lambda block: block.gap_s > 0
    ):
        sample_rate = first_block.sample_rate
        channel_count = first_block.samples.shape[1]
        _check_sample_rate(sample_rate)
        _check_channel_count(channel_count)
        resampler = None if sample_rate == SAMPLE_RATE else soxr.ResampleStream(sample_rate, SAMPLE_RATE, channel_count)
        for _, samples, gap_s in contiguous_blocks:
            if not (np.abs(samples) <= _MAX_SAMPLE_MAGNITUDE).all():
                raise AudioError("some samples are NaN, infinite or greater than 2**32 in magnitude")
            resampled = resampler.resample_chunk(np.ascontiguousarray(samples)) if resampler else samples
            yield Block(resampled, round(gap_s * SAMPLE_RATE))
        if resampler:
            yield Block(resampler.resample_chunk(np.empty((0, channel_count), np.float32), last=True))


def _check_sample_rate(sample_rate: int) -> None:
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise LimitError(f"the sample rate is {sample_rate} Hz; the range is {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz")


def _check_channel_count(channel_count: int) -> None:
    if channel_count > MAX_CHANNELS:
        raise LimitError(f"there are {channel_count} channels; the limit is {MAX_CHANNELS}")
