"""Sampling of training patches, with synthetic noise that imitates adversarial perturbations.

All spectra in this module are complex, with shape (patches, 257, 64).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from earguard.dsp.levels import compute_rms
from earguard.dsp.spectral import compute_power, compute_stft
from earguard.errors import UsageError
from earguard.purifiers.gan.patches import PATCH_FRAMES, compute_levels
from earguard.purifiers.spectral_floor import FFT_SIZE, compute_noise_power


@dataclass(frozen=True, kw_only=True)
class _NoiseConfig:
    probability: float
    """The fraction of the patches that receive the noise."""
    min_snr_db: float
    max_snr_db: float


_BACKGROUND_NOISE = _NoiseConfig(probability=0.3, min_snr_db=3, max_snr_db=25)
_ADDITIVE_PERTURBATION = _NoiseConfig(probability=0.85, min_snr_db=20, max_snr_db=40)
_MULTIPLICATIVE_PERTURBATION = _NoiseConfig(probability=0.85, min_snr_db=18, max_snr_db=33)

_EDGE_FRAMES = 2
"""The number of STFT frames at each end of an excerpt that overlap its padding, and are dropped."""
_EXCERPT_SAMPLES = (PATCH_FRAMES + 2 * _EDGE_FRAMES - 1) * FFT_SIZE // 4
_GAIN_RANGE_DB = (-3, 6)
_BACKGROUND_SLOPE_RANGE = (0, 1)
"""The exponent of the 1/f magnitude spectrum, from white to Brownian noise."""
_ADDITIVE_POWER_EXPONENT_RANGE = (0, 0.3)
_ADDITIVE_ENVELOPE_GRID = (32, 16)
_MULTIPLICATIVE_POWER_EXPONENT_RANGE = (-0.5, -0.3)
_MULTIPLICATIVE_ENVELOPE_GRID = (8, 8)
_GAIN_GRID_ROW_RANGE = (20, 100)
_GAIN_GRID_COLUMN_RANGE = (20, PATCH_FRAMES)


class PatchSampler:
    """A sampler of patches at uniformly random offsets in 16-bit clips, each normalized to an RMS of 1."""

    def __init__(self, clips: Sequence[NDArray[np.int16]]) -> None:
        self._clips = [clip for clip in clips if len(clip) >= _EXCERPT_SAMPLES and clip.any()]
        if not self._clips:
            raise UsageError("training requires at least one non-silent clip of 0.6 s or more")
        self._clip_rms = [compute_rms(clip.astype(np.float32)) for clip in self._clips]
        self._cumulative_offset_counts = np.cumsum([len(clip) - _EXCERPT_SAMPLES + 1 for clip in self._clips])

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Return the levels of benign patches and of their perturbed copies, both of shape (batch_size, 256, 64).

        Some benign patches include background noise, which the generator must learn to preserve.
        """
        benign = _compute_patch_spectra(self._sample_excerpts(batch_size, rng))
        benign = benign * 10 ** (_sample_uniform(batch_size, *_GAIN_RANGE_DB, rng) / 20)
        benign = _mix_noise(benign, _sample_background_noise(benign, rng), _BACKGROUND_NOISE, rng)
        perturbed = _mix_noise(benign, _sample_additive_perturbation(benign, rng), _ADDITIVE_PERTURBATION, rng)
        perturbation = _sample_multiplicative_perturbation(perturbed, rng)
        perturbed = _mix_noise(perturbed, perturbation, _MULTIPLICATIVE_PERTURBATION, rng)
        return compute_levels(benign), compute_levels(perturbed)

    def _sample_excerpts(self, excerpt_count: int, rng: np.random.Generator) -> NDArray[np.float32]:
        excerpts = []
        for global_offset in rng.integers(self._cumulative_offset_counts[-1], size=excerpt_count):
            clip_index = int(np.searchsorted(self._cumulative_offset_counts, global_offset, "right"))
            start = self._cumulative_offset_counts[clip_index] - 1 - global_offset
            excerpt = self._clips[clip_index][start : start + _EXCERPT_SAMPLES]
            excerpts.append(excerpt.astype(np.float32) / self._clip_rms[clip_index])
        return np.stack(excerpts)


def _sample_background_noise(spectra: Tensor, rng: np.random.Generator) -> Tensor:
    """Return colored noise with a random spectral slope."""
    bin_numbers = torch.arange(1, spectra.shape[1] + 1)[:, None]
    envelopes = bin_numbers ** -_sample_uniform(len(spectra), *_BACKGROUND_SLOPE_RANGE, rng)
    return _sample_white_spectra(len(spectra), rng) * envelopes


def _sample_additive_perturbation(spectra: Tensor, rng: np.random.Generator) -> Tensor:
    """Return non-stationary noise that partly follows the signal's power, like an attack on a waveform model."""
    exponents = _sample_uniform(len(spectra), *_ADDITIVE_POWER_EXPONENT_RANGE, rng)
    power_weights = (compute_power(spectra) + 1e-3) ** exponents
    noise = _sample_white_spectra(len(spectra), rng)
    envelopes = _sample_smooth_field(spectra, *_ADDITIVE_ENVELOPE_GRID, rng).exp()
    return noise * envelopes * power_weights


def _sample_multiplicative_perturbation(spectra: Tensor, rng: np.random.Generator) -> Tensor:
    """Return noise that is in phase or in antiphase with the signal, like an attack on a spectrogram model."""
    signed_gains = []
    for spectrum in spectra.split(1):
        row_count = int(rng.integers(*_GAIN_GRID_ROW_RANGE))
        column_count = int(rng.integers(*_GAIN_GRID_COLUMN_RANGE))
        signed_gains.append(_sample_smooth_field(spectrum, row_count, column_count, rng))
    local_power = avg_pool2d(compute_power(spectra), (7, 3), stride=1, padding=(3, 1), count_include_pad=False) + 1e-4
    envelopes = (_sample_smooth_field(spectra, *_MULTIPLICATIVE_ENVELOPE_GRID, rng) / 2).exp()
    exponents = _sample_uniform(len(spectra), *_MULTIPLICATIVE_POWER_EXPONENT_RANGE, rng)
    strengths = envelopes * local_power**exponents
    return spectra * torch.cat(signed_gains) * strengths


def _mix_noise(spectra: Tensor, noise: Tensor, config: _NoiseConfig, rng: np.random.Generator) -> Tensor:
    """Add `noise` to a random subset of `spectra`, at random SNRs relative to an RMS of 1."""
    snr_db = _sample_uniform(len(noise), config.min_snr_db, config.max_snr_db, rng)
    target_power = compute_noise_power(0) * 10 ** (-snr_db / 10)
    gains: Tensor = (target_power / (compute_power(noise).mean((1, 2), keepdim=True) + 1e-20)).sqrt()
    is_selected = _sample_uniform(len(noise), 0, 1, rng) < config.probability
    return spectra + noise * gains.where(is_selected, 0)


def _sample_smooth_field(spectra: Tensor, row_count: int, column_count: int, rng: np.random.Generator) -> Tensor:
    """Return Gaussian noise on a coarse grid, interpolated to the shape of `spectra`."""
    grid = torch.from_numpy(rng.standard_normal((len(spectra), 1, row_count, column_count), np.float32))
    return interpolate(grid, spectra.shape[1:], mode="bilinear")[:, 0]


def _sample_white_spectra(patch_count: int, rng: np.random.Generator) -> Tensor:
    return _compute_patch_spectra(rng.standard_normal((patch_count, _EXCERPT_SAMPLES), np.float32))


def _compute_patch_spectra(excerpts: NDArray[np.float32]) -> Tensor:
    return compute_stft(torch.from_numpy(excerpts), FFT_SIZE)[..., _EDGE_FRAMES:-_EDGE_FRAMES]


def _sample_uniform(patch_count: int, low: float, high: float, rng: np.random.Generator) -> Tensor:
    """Return one value for each patch, shape (patch_count, 1, 1)."""
    return torch.tensor(rng.uniform(low, high, (patch_count, 1, 1)), dtype=torch.float32)
