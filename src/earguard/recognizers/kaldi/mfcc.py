"""Kaldi's MFCCs in PyTorch, without dither."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import dct
from torch import Tensor

from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import PCM16_FULL_SCALE
from earguard.errors import LimitError, ModelError
from earguard.recognizers.kaldi.config import DEFAULT_FRAME_LENGTH_MS, parse_options, read_options

_IGNORED_OPTIONS = frozenset({"dither", "allow_downsample", "allow_upsample", "max_feature_vectors"})
_WINDOW_FUNCTIONS: dict[str, Callable[[int], NDArray[np.floating]]] = {
    "povey": lambda length: np.hanning(length) ** 0.85,
    "hanning": np.hanning,
    "hamming": np.hamming,
    "rectangular": np.ones,
}
_MIN_ENERGY = torch.finfo(torch.float32).eps


@dataclass(frozen=True)
class MfccConfig:
    """The options of `compute-mfcc-feats`, with their names and defaults. Durations are in ms, frequencies in Hz."""

    sample_frequency: float = 16_000.0
    frame_length: float = DEFAULT_FRAME_LENGTH_MS
    frame_shift: float = 10.0
    preemphasis_coefficient: float = 0.97
    remove_dc_offset: bool = True
    window_type: str = "povey"
    snip_edges: bool = True
    num_mel_bins: int = 23
    low_freq: float = 20.0
    high_freq: float = 0.0
    """A value of 0 or less is relative to the Nyquist frequency."""
    num_ceps: int = 13
    use_energy: bool = True
    cepstral_lifter: float = 22.0

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read an `mfcc.conf`, or raise `ModelError` if it has an option that `Mfcc` does not implement."""
        options = read_options(path)
        config = parse_options(cls, options)
        unsupported_names = options.keys() - _IGNORED_OPTIONS - {field.name for field in fields(cls)}
        if config.sample_frequency != SAMPLE_RATE:
            unsupported_names.add("sample_frequency")
        if config.window_type not in _WINDOW_FUNCTIONS:
            unsupported_names.add("window_type")
        if not config.snip_edges:
            unsupported_names.add("snip_edges")
        if unsupported_names:
            settings = ", ".join(f"{name}={options[name]!r}" for name in sorted(unsupported_names))
            raise ModelError(f"Kaldi gradients do not support these options of {path}: {settings}")
        return config


class Mfcc:
    """The feature extractor for one `MfccConfig`."""

    def __init__(self, config: MfccConfig) -> None:
        self._config = config
        self.window_samples = int(SAMPLE_RATE * config.frame_length / 1000)
        self.hop_samples = int(SAMPLE_RATE * config.frame_shift / 1000)
        self._fft_size = 1 << (self.window_samples - 1).bit_length()
        self._window = torch.tensor(_WINDOW_FUNCTIONS[config.window_type](self.window_samples), dtype=torch.float32)
        self._filterbank = torch.tensor(_create_filterbank(config, self._fft_size), dtype=torch.float32)
        self._dct_matrix = torch.tensor(_create_liftered_dct(config), dtype=torch.float32)

    def count_frames(self, sample_count: int) -> int:
        return max(0, 1 + (sample_count - self.window_samples) // self.hop_samples)

    def __call__(self, waveforms: Tensor) -> Tensor:
        """Map waveforms of shape (clips, samples), in [-1, 1], to MFCCs of shape (clips, frames, coefficients)."""
        if waveforms.shape[1] < self.window_samples:
            raise LimitError(f"Kaldi needs at least {self.window_samples} samples, got {waveforms.shape[1]}")
        frames = (PCM16_FULL_SCALE * waveforms).unfold(1, self.window_samples, self.hop_samples)
        if self._config.remove_dc_offset:
            frames = frames - frames.mean(2, keepdim=True)
        previous_samples = torch.cat([frames[..., :1], frames[..., :-1]], 2)
        emphasized_frames = frames - self._config.preemphasis_coefficient * previous_samples
        spectrum = torch.fft.rfft(emphasized_frames * self._window, self._fft_size)
        mel_energies = (spectrum.real.square() + spectrum.imag.square()) @ self._filterbank
        cepstra: Tensor = mel_energies.clamp(min=_MIN_ENERGY).log() @ self._dct_matrix
        if not self._config.use_energy:
            return cepstra
        log_energy = frames.square().sum(2, keepdim=True).clamp(min=_MIN_ENERGY).log()
        return torch.cat([log_energy, cepstra[..., 1:]], 2)


def _create_filterbank(config: MfccConfig, fft_size: int) -> NDArray[np.float64]:
    """Return triangles that are linear in mel, shape (FFT bins, mel bins)."""
    high_hz = config.high_freq if config.high_freq > 0 else SAMPLE_RATE / 2 + config.high_freq
    low_mel, high_mel = _convert_hz_to_mel(np.array([config.low_freq, high_hz]))
    edges, spacing = np.linspace(low_mel, high_mel, config.num_mel_bins + 2, retstep=True)
    bin_mels = _convert_hz_to_mel(np.arange(fft_size // 2 + 1) * (SAMPLE_RATE / fft_size))
    return np.asarray(np.maximum(0, 1 - np.abs(bin_mels[:, None] - edges[1:-1]) / spacing))


def _create_liftered_dct(config: MfccConfig) -> NDArray[np.float64]:
    """Return shape (mel bins, coefficients)."""
    matrix: NDArray[np.float64] = dct(np.eye(config.num_mel_bins), norm="ortho")[:, : config.num_ceps]
    lifter = config.cepstral_lifter
    if lifter:
        matrix *= 1 + lifter / 2 * np.sin(np.pi * np.arange(config.num_ceps) / lifter)
    return matrix


def _convert_hz_to_mel(frequencies_hz: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.asarray(1127 * np.log1p(frequencies_hz / 700))
