"""16-bit PCM conversion and WAV output."""

import io
import wave
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from earguard.audio import SAMPLE_RATE, Audio

PCM16_FULL_SCALE = 32_768
_PCM16_SAMPLE_BYTES = 2


def to_pcm16(samples: Audio) -> NDArray[np.int16]:
    """Convert to 16-bit PCM. Values outside [-1, 1] saturate instead of overflowing."""
    return np.clip(np.round(samples * PCM16_FULL_SCALE), -PCM16_FULL_SCALE, PCM16_FULL_SCALE - 1).astype(np.int16)


def quantize_pcm16(samples: Audio) -> Audio:
    """Return `samples` after a round trip through 16-bit PCM."""
    return to_pcm16(samples).astype(np.float32) / np.float32(PCM16_FULL_SCALE)


def encode_wav(samples: Audio) -> bytes:
    """Encode `samples` as a mono 16-bit WAV file."""
    buffer = io.BytesIO()
    write_wav(buffer, [samples])
    return buffer.getvalue()


def write_wav(file: BinaryIO, chunks: Iterable[Audio]) -> int:
    """Write consecutive `chunks` to `file` as mono 16-bit WAV, and return the sample count."""
    with wave.open(file, "wb") as writer:
        writer.setnchannels(1)
        writer.setsampwidth(_PCM16_SAMPLE_BYTES)
        writer.setframerate(SAMPLE_RATE)
        for chunk in chunks:
            writer.writeframes(to_pcm16(chunk).tobytes())
        return writer.getnframes()
