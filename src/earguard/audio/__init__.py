"""Audio decoding, encoding, segmentation and voice activity detection."""

import os
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
MAX_SEGMENT_S = 30
"""The longest input that a recognizer processes in one pass."""
MAX_SEGMENT_SAMPLES = MAX_SEGMENT_S * SAMPLE_RATE
MIN_SAMPLES = 400
"""One 25 ms analysis frame. A shorter clip is treated as containing no speech."""

type Audio = NDArray[np.float32]
"""Samples at `SAMPLE_RATE`. A clip is mono and in [-1, 1]; a decoded block has shape (samples, channels)."""
type AudioSource = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | NDArray[Any]
"""A path, the content of an audio file, a binary file object, or an array of samples."""
