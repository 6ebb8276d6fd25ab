"""Spectrogram images of recordings of any length."""

import io
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from earguard.audio import Audio
from earguard.dsp.spectral import compute_stft

_FFT_SIZE = 512
_HOP_SAMPLES = 128
_OVERLAP_SAMPLES = _FFT_SIZE - _HOP_SAMPLES
_BIN_COUNT = _FFT_SIZE // 2  # Excludes the DC bin.
_MIN_COLUMNS = 16
_MAX_COLUMNS = 2400
_MAGNITUDE_EPSILON = 1e-9
_MIN_PEAK_DB = -100
_DYNAMIC_RANGE_DB = 75
_COLORMAP = np.array([(0, 0, 4), (66, 10, 104), (147, 38, 103), (221, 81, 58), (252, 165, 10), (252, 255, 164)])
_JPEG_QUANTIZER = "5"


class Spectrogram:
    """A streaming magnitude spectrogram in bounded memory.

    When it exceeds `_MAX_COLUMNS`, it halves its time resolution by max-pooling adjacent columns.
    """

    def __init__(self) -> None:
        self._columns: NDArray[np.float32] = np.zeros((0, _BIN_COUNT), np.float32)
        self._frames_per_column = 1
        self._pending_samples: Audio = np.zeros(0, np.float32)

    def add_samples(self, samples: Audio) -> None:
        """Append mono 16 kHz samples. Those that do not fill a column are buffered for the next call."""
        samples = np.concatenate([self._pending_samples, samples])
        samples_per_column = _HOP_SAMPLES * self._frames_per_column
        column_count = max(0, len(samples) - _OVERLAP_SAMPLES) // samples_per_column
        consumed_count = column_count * samples_per_column
        if column_count:
            magnitudes = _compute_magnitudes(samples[: consumed_count + _OVERLAP_SAMPLES])
            self._columns = np.concatenate([self._columns, _max_pool(magnitudes, self._frames_per_column)])
        self._pending_samples = samples[consumed_count:]
        while len(self._columns) > _MAX_COLUMNS:
            self._columns = _max_pool(self._columns, 2)
            self._frames_per_column *= 2

    def encode_jpeg(self) -> bytes:
        """Return the image, with 0 Hz at the bottom and 8 kHz at the top."""
        padding = max(0, _MIN_COLUMNS - len(self._columns))
        magnitudes = np.pad(self._columns, ((0, padding), (0, 0))).T[::-1]
        return _encode_jpeg(_apply_colormap(20 * np.log10(magnitudes + _MAGNITUDE_EPSILON)))


def _compute_magnitudes(samples: Audio) -> NDArray[np.float32]:
    """Return the STFT magnitudes, shape (frames, bins)."""
    padded_frame_count = _FFT_SIZE // 2 // _HOP_SAMPLES
    spectrum = compute_stft(samples, _FFT_SIZE, _HOP_SAMPLES)[1:, padded_frame_count:-padded_frame_count]
    window_sum = _FFT_SIZE / 2
    magnitudes: NDArray[np.float32] = np.abs(spectrum.T) / window_sum
    return magnitudes


def _max_pool(columns: NDArray[np.float32], group_size: int) -> NDArray[np.float32]:
    """Return the maximum of each `group_size` consecutive columns, dropping an incomplete last group."""
    complete_count = len(columns) // group_size * group_size
    pooled: NDArray[np.float32] = columns[:complete_count].reshape(-1, group_size, _BIN_COUNT).max(axis=1)
    return pooled


def _apply_colormap(levels_db: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Map the `_DYNAMIC_RANGE_DB` below the peak to RGB pixels, shape (height, width, 3)."""
    relative_db = levels_db - levels_db.max(initial=_MIN_PEAK_DB)
    positions = (1 + relative_db / _DYNAMIC_RANGE_DB) * (len(_COLORMAP) - 1)
    channels = [np.interp(positions, range(len(_COLORMAP)), channel) for channel in _COLORMAP.T]
    return np.stack(channels, axis=2).astype(np.uint8)


def _encode_jpeg(pixels: NDArray[np.uint8]) -> bytes:
    height, width, _ = pixels.shape
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mjpeg") as container:
        options = {"qmin": _JPEG_QUANTIZER, "qmax": _JPEG_QUANTIZER}
        stream: Any = container.add_stream("mjpeg", width=width, height=height, options=options)
        stream.codec_context.pix_fmt = "yuvj444p"
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()
