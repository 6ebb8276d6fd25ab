"""Decoding of a container's audio tracks with FFmpeg, at their own sample rates."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import IO, Any

import av
import numpy as np

from earguard.audio.timeline import SourceBlock, TimedBlock, detect_gaps
from earguard.errors import AudioError, LimitError

MAX_TRACKS = 16

_MAX_INVALID_PACKET_RATIO = 2 / 3
"""The default of the `ffmpeg` program's `-max_error_rate`."""
_MAX_EMPTY_TRACK_S = 0.5
"""A track without samples can declare a short duration, because of its encoder delay."""
_FIRST_PYAV_WITH_LENIENT_TAGS = 19
"""Earlier versions reject a file whose tags are not UTF-8, unless they get an option that this one removed."""
# FFmpeg opens any path or URL in a playlist. With no protocol allowed, it reads only the given file object.
OPEN_OPTIONS: dict[str, Any] = {"container_options": {"protocol_whitelist": "none"}}
if int(av.__version__.partition(".")[0]) < _FIRST_PYAV_WITH_LENIENT_TAGS:
    OPEN_OPTIONS["metadata_errors"] = "ignore"


class FileCursor:
    """A reader with its own offset, so that several demuxers can share one seekable file."""

    def __init__(self, file: IO[bytes]) -> None:
        # FFmpeg uses the suffix of the name to detect the format.
        self.name = getattr(file, "name", "")
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self._offset = 0

    @property
    def is_at_end(self) -> bool:
        return self._offset >= self._size

    def read(self, size: int) -> bytes:
        self._file.seek(self._offset)
        content = self._file.read(size)
        self._offset += len(content)
        return content

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(self._offset)
        self._offset = self._file.seek(offset, whence)
        return self._offset

    def tell(self) -> int:
        return self._offset


def decode_tracks(file: IO[bytes]) -> list[Iterator[SourceBlock]]:
    """Return a lazy stream of blocks for each audio track of the seekable `file`.

    Each track has its own demuxer, so memory use does not depend on how the file interleaves the tracks.
    """
    cursor = FileCursor(file)
    if cursor.is_at_end:
        raise AudioError("the file is empty")
    with open_container(cursor) as container:
        track_count = len(container.streams.audio)
    if track_count == 0:
        raise AudioError("the file has no audio stream")
    if track_count > MAX_TRACKS:
        raise LimitError(f"there are {track_count} audio tracks; the limit is {MAX_TRACKS}")
    return [detect_gaps(_decode_track(FileCursor(file), track_index)) for track_index in range(track_count)]


@contextmanager
def open_container(cursor: FileCursor) -> Iterator[av.container.InputContainer]:
    try:
        with av.open(cursor, "r", **OPEN_OPTIONS) as container:
            yield container
    except (av.FFmpegError, OSError, ValueError) as error:
        raise AudioError(f"not audio, or corrupt: {getattr(error, 'strerror', None) or error}") from error


def _decode_track(cursor: FileCursor, track_index: int) -> Iterator[TimedBlock]:
    with open_container(cursor) as container:
        origin_s = get_origin(container)
        for frame in _convert_frames(_decode_frames(container, track_index, cursor)):
            samples = np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)
            start_s = None if origin_s is None or frame.time is None else frame.time - origin_s
            yield TimedBlock(SourceBlock(frame.rate, samples), start_s)


def get_origin(container: av.container.InputContainer) -> float | None:
    """Return the start time in seconds of the earliest stream, or None if the format stores no timestamps."""
    # FFmpeg derives MP3 timestamps from the packet count, which includes the tags between concatenated files.
    if container.start_time is None or container.format.name == "mp3":
        return None
    return container.start_time / av.time_base


def _decode_frames(
    container: av.container.InputContainer, track_index: int, cursor: FileCursor
) -> Iterator[av.AudioFrame]:
    """Skip invalid packets as the `ffmpeg` program does, and raise `AudioError` if the track has too many."""
    stream = container.streams.audio[track_index]
    if stream.codec_context is None:
        raise AudioError(f"FFmpeg has no decoder for the codec of audio track {track_index}")
    valid_count = 0
    invalid_count = 0
    try:
        for packet in container.demux(stream):
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                invalid_count += 1
            else:
                valid_count += bool(frames)
                yield from frames
    except av.InvalidDataError:
        # Some demuxers fail on a truncated last packet. An earlier failure would leave the rest of the file unchecked.
        if not cursor.is_at_end:
            raise
        invalid_count += 1
    packet_count = valid_count + invalid_count
    if invalid_count > _MAX_INVALID_PACKET_RATIO * packet_count:
        raise AudioError(f"audio track {track_index} is corrupt: {invalid_count} of {packet_count} packets are invalid")
    if (
        not valid_count
        and len(container.streams.audio) == 1
        and (container.duration or 0) > _MAX_EMPTY_TRACK_S * av.time_base
    ):
        raise AudioError("the file is truncated: its header declares a duration, but it has no audio packets")


def _convert_frames(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Convert each frame to interleaved float32."""
    # An `AudioResampler` accepts only one input format, which can change within a stream.
    for _, uniform_frames in groupby(frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)):
        converter = av.AudioResampler("flt")
        for frame in uniform_frames:
            yield from converter.resample(frame)
