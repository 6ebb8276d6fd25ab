"""The psychoacoustic frequency-masking threshold of Qin et al. (2019), after Lin and Abdulla (2015)."""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earguard.audio import SAMPLE_RATE, Audio
from earguard.dsp.spectral import compute_power, compute_stft

MASKING_FFT_SIZE = 2048

_PEAK_LEVEL_DB = 96
_MIN_PEAK_POWER = 1e-20
_MIN_MASKER_DISTANCE_BARK = 0.5
_MIN_AUDIBLE_HZ = 20
_HEARING_THRESHOLD_OFFSET_DB = 12
"""The reference implementation of Qin et al. lowers the absolute threshold of hearing by this amount."""


class MaskingModel:
    """The masking threshold of one clip. Powers are scaled so that the clip's loudest STFT bin is at 96 dB.

    Attributes:
        threshold: The power below which an added signal is inaudible, shape (bins, frames).
    """

    def __init__(self, clip: Audio, fft_size: int = MASKING_FFT_SIZE) -> None:
        power = compute_power(compute_stft(torch.tensor(clip), fft_size))
        self._fft_size = fft_size
        self._power_gain = 10 ** (_PEAK_LEVEL_DB / 10) / max(float(power.max()), _MIN_PEAK_POWER)
        self._clip_power = self._power_gain * power.double()
        frame_thresholds = [_compute_frame_threshold(frame) for frame in self._clip_power.T.numpy()]
        self.threshold = torch.tensor(np.stack(frame_thresholds, axis=1), dtype=torch.float32)

    def compute_audible_power(self, perturbation: Tensor) -> Tensor:
        """Return the mean power by which `perturbation` exceeds the threshold. It is differentiable."""
        power = self._power_gain * compute_power(compute_stft(perturbation, self._fft_size))
        return (power - self.threshold).relu().mean()

    def find_audible_bins(self, margin_db: float) -> Tensor:
        """Return a mask of shape (bins, frames) that is true where the clip exceeds the threshold by `margin_db`."""
        is_audible: Tensor = self._clip_power > self.threshold * 10 ** (margin_db / 10)
        return is_audible


@cache
def _compute_bark_scale(bin_count: int) -> NDArray[np.float64]:
    """Return the frequency of each bin in Bark, by Zwicker's formula."""
    frequencies_hz = np.linspace(0, SAMPLE_RATE / 2, bin_count)
    return 13 * np.arctan(0.00076 * frequencies_hz) + 3.5 * np.arctan((frequencies_hz / 7500) ** 2)


@cache
def _compute_hearing_threshold_db(bin_count: int) -> NDArray[np.float64]:
    """Return the absolute threshold of hearing for each bin, by Terhardt's formula."""
    khz = np.maximum(np.linspace(0, SAMPLE_RATE / 2, bin_count), _MIN_AUDIBLE_HZ) / 1000
    threshold_db: NDArray[np.float64] = 3.64 * khz**-0.8 - 6.5 * np.exp(-0.6 * (khz - 3.3) ** 2) + 0.001 * khz**4
    return threshold_db - _HEARING_THRESHOLD_OFFSET_DB


def _compute_frame_threshold(power: NDArray[np.float64]) -> NDArray[np.float64]:
    """Sum the two-slope spreading function of every masker and the threshold of hearing."""
    bark = _compute_bark_scale(len(power))
    masker_bins, masker_levels_db = _find_maskers(power)
    distance_bark = bark - bark[masker_bins, None]
    upper_slope = -27 + 0.37 * np.maximum(masker_levels_db - 40, 0)[:, None]
    slope_db_per_bark = np.where(distance_bark <= 0, 27, upper_slope)
    peak_masking_db = masker_levels_db - 6.025 - 0.275 * bark[masker_bins]
    masking_db = peak_masking_db[:, None] + slope_db_per_bark * distance_bark
    hearing_threshold = 10 ** (_compute_hearing_threshold_db(len(power)) / 10)
    threshold: NDArray[np.float64] = (10 ** (masking_db / 10)).sum(axis=0) + hearing_threshold
    return threshold


def _find_maskers(power: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the bins and levels of the audible local maxima that have no louder maximum within 0.5 Bark.

    A masker's level includes the power of both adjacent bins.
    """
    peak_bins = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]))
    levels_db = 10 * np.log10(power[peak_bins - 1] + power[peak_bins] + power[peak_bins + 1])
    peak_bark = _compute_bark_scale(len(power))[peak_bins]
    is_neighbor = np.abs(peak_bark - peak_bark[:, None]) < _MIN_MASKER_DISTANCE_BARK
    has_louder_neighbor = (is_neighbor & (levels_db > levels_db[:, None])).any(axis=1)
    is_masker = (levels_db > _compute_hearing_threshold_db(len(power))[peak_bins]) & ~has_louder_neighbor
    return peak_bins[is_masker], levels_db[is_masker]
