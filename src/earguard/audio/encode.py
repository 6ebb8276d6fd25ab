"""Audio encoding with FFmpeg codecs."""

import io
from collections.abc import Iterable
from typing import Any

import av

from earguard.audio import SAMPLE_RATE, Audio


def encode_audio(
    chunks: Iterable[Audio], container: str, codec: str, *, sample_rate: int = SAMPLE_RATE, bit_rate: int = 0
) -> bytes:
    """Encode consecutive mono 16 kHz `chunks` as one file.

    Args:
        chunks: The samples to encode.
        container: The FFmpeg muxer name, such as "ogg".
        codec: The FFmpeg encoder name, such as "libopus".
        sample_rate: The output sample rate in Hz.
        bit_rate: The target in bits per second, or 0 for the codec's default.
    """
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container) as output:
        stream: Any = output.add_stream(codec, rate=sample_rate, layout="mono", bit_rate=bit_rate)
        for chunk in chunks:
            frame = av.AudioFrame.from_ndarray(chunk[None], format="flt", layout="mono")
            frame.rate = SAMPLE_RATE
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))  # Flush the encoder.
    return buffer.getvalue()
