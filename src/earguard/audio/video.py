"""Decoding of a container's video stream at a constant frame rate, on the timeline of its audio."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from earguard.audio import AudioSource
from earguard.audio.container import FileCursor, get_origin, open_container
from earguard.audio.decode import ensure_seekable, open_binary
from earguard.errors import LimitError

FRAME_RATE = 25
MAX_FRAME_PIXELS = 4096 * 4096

_MAX_IMAGE_SIDE = 1280
"""A frame whose longer side has more pixels is scaled down."""
_MAX_TIME_ERROR_S = 0.1
"""A frame index has no image if every decoded frame is further than this from its time."""

type Image = NDArray[np.uint8]
"""An upright BGR image with square pixels, shape (height, width, 3)."""


class _DecodedFrame(NamedTuple):
    frame: av.VideoFrame
    time_s: float
    sample_aspect_ratio: float


class VideoReader:
    """Reads the first video stream of a seekable file. It buffers two frames, whatever the length of the stream.

    With `file=None`, it behaves as for a file without a video stream.
    """

    def __init__(self, file: IO[bytes] | None) -> None:
        self._file = file
        self._frames = _decode_frames(file)
        self._previous_frame: _DecodedFrame | None = None
        self._next_frame: _DecodedFrame | None = None
        self._frame_index = 0

    def read_image(self, frame_index: int) -> Image | None:
        """Return the frame nearest to `frame_index / FRAME_RATE` seconds, or None if there is no video at that time.

        A `frame_index` below that of the previous call restarts decoding.

        Raises:
            LimitError: The stream declares frames of more than `MAX_FRAME_PIXELS`.
        """
        if frame_index < self._frame_index:
            self.close()
            self._frames = _decode_frames(self._file)
        self._frame_index = frame_index
        time_s = frame_index / FRAME_RATE
        if self._next_frame is None:
            self._next_frame = next(self._frames, None)
        while self._next_frame is not None and self._next_frame.time_s < time_s:
            self._previous_frame = self._next_frame
            self._next_frame = next(self._frames, None)
        candidates = [candidate for candidate in (self._previous_frame, self._next_frame) if candidate is not None]
        nearest = min(candidates, key=lambda candidate: abs(candidate.time_s - time_s), default=None)
        if nearest is None or abs(nearest.time_s - time_s) > _MAX_TIME_ERROR_S:
            return None
        return _convert_frame(nearest.frame, nearest.sample_aspect_ratio)

    def close(self) -> None:
        self._frames.close()
        self._previous_frame = None
        self._next_frame = None


@contextmanager
def open_video(source: AudioSource) -> Iterator[tuple[AudioSource, VideoReader]]:
    """Yield a source for `open_audio`, and a reader of its video. They share one file, so a pipe is read only once."""
    if hasattr(source, "__array__"):
        yield source, VideoReader(None)
        return
    with (
        open_binary(source) as file,
        ensure_seekable(file) as seekable_file,
        closing(VideoReader(seekable_file)) as reader,
    ):
        yield seekable_file, reader


def _decode_frames(file: IO[bytes] | None) -> Generator[_DecodedFrame]:
    """Yield the frames in presentation order. An invalid packet or a missing timestamp leaves a gap."""
    if file is None:
        return
    with open_container(FileCursor(file)) as container:
        stream = _find_video_stream(container)
        if stream is None:
            return
        decoder = stream.codec_context
        if decoder.width * decoder.height > MAX_FRAME_PIXELS:
            raise LimitError(
                f"the video has {decoder.width}x{decoder.height} pixels; the limit is {MAX_FRAME_PIXELS:,} in a frame"
            )
        # The header is untrusted, and the frame size can change within a stream.
        decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        origin_s = get_origin(container) or 0.0
        sample_aspect_ratio = float(stream.sample_aspect_ratio or 1)
        # The audio decoder decides whether a demuxer error makes the file corrupt.
        with suppress(av.InvalidDataError):
            for packet in container.demux(stream):
                with suppress(av.FFmpegError):
                    for frame in stream.decode(packet):
                        if frame.time is not None:
                            yield _DecodedFrame(frame, frame.time - origin_s, sample_aspect_ratio)


def _find_video_stream(container: av.container.InputContainer) -> av.VideoStream | None:
    """Return the first video stream that has a decoder and is not cover art."""
    for stream in container.streams.video:
        if stream.codec_context is not None and not stream.disposition & av.stream.Disposition.attached_pic:
            return stream
    return None


def _convert_frame(frame: av.VideoFrame, sample_aspect_ratio: float) -> Image:
    display_width = frame.width * sample_aspect_ratio
    scale = min(1, _MAX_IMAGE_SIDE / max(display_width, frame.height))
    width = max(1, round(scale * display_width))
    height = max(1, round(scale * frame.height))
    image = frame.to_ndarray(width=width, height=height, format="bgr24")
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)), np.uint8)
