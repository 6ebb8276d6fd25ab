"""A muxer for files with several audio tracks, edited timestamps or invalid packets."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np

from earguard.audio import SAMPLE_RATE
from earguard.audio.decode import open_audio
from earguard.audio.segments import split_segments


@dataclass
class Track:
    """16 kHz `samples` of shape (samples,) or (samples, channels), to encode at `sample_rate`."""

    samples: np.ndarray
    codec: str = "pcm_f32le"
    sample_rate: int = SAMPLE_RATE
    get_delay_s: Callable[[float], float] = lambda time_s: 0
    """Returns the offset to add to the timestamp of the packet at `time_s`."""
    is_corrupt: Callable[[float], bool] = lambda time_s: False
    """Returns whether to overwrite the content of the packet at `time_s`."""
    frame_s: float = 0.1


def mux_tracks(*tracks, container="matroska", options=None):
    file = io.BytesIO()
    with av.open(file, "w", format=container, options=options) as output:
        streams = [
            output.add_stream(track.codec, rate=track.sample_rate, layout=_get_layout(track)) for track in tracks
        ]
        output.start_encoding()
        for track, stream in zip(tracks, streams, strict=True):
            for packet in _encode_track(track, stream):
                time_s = float(packet.pts * packet.time_base)
                packet.pts = packet.dts = packet.pts + round(track.get_delay_s(time_s) / float(packet.time_base))
                if track.is_corrupt(time_s):
                    packet.update(b"\x40" * packet.size)
                output.mux(packet)
    return file.getvalue()


def list_segments(source):
    """Return the segments of an encoded file, or of an array at 16 kHz."""
    with open_audio(source, SAMPLE_RATE if isinstance(source, np.ndarray) else None) as stream_blocks:
        return list(split_segments(stream_blocks()))


def _get_layout(track):
    return "mono" if track.samples.ndim == 1 else f"{track.samples.shape[1]}c"


def _encode_track(track, stream):
    frame_length = round(track.frame_s * SAMPLE_RATE)
    for start_index in range(0, len(track.samples), frame_length):
        samples = track.samples[start_index : start_index + frame_length].astype(np.float32)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="flt", layout=_get_layout(track))
        frame.rate = SAMPLE_RATE
        frame.time_base = Fraction(1, SAMPLE_RATE)
        frame.pts = start_index
        yield from stream.encode(frame)
    yield from stream.encode(None)
