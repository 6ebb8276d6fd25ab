"""Reduction of patches to the information in their MFCCs, which is the input of `a-gan`."""

from functools import cache

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from earguard.audio import SAMPLE_RATE
from earguard.dsp.mel import create_mel_filterbank
from earguard.dsp.mfcc import MFCC_COUNT
from earguard.purifiers.gan.patches import PATCH_BINS
from earguard.purifiers.spectral_floor import FFT_SIZE

_MEL_BAND_COUNT = 40


def apply_cepstral_smoothing(patches: Tensor) -> Tensor:
    """Project each frame onto its first 26 MFCCs and back."""
    return _create_smoothing_matrix().to(patches) @ patches


@cache
def _create_smoothing_matrix() -> Tensor:
    filterbank = create_mel_filterbank(FFT_SIZE, _MEL_BAND_COUNT, 0, SAMPLE_RATE / 2)[:PATCH_BINS] + 1e-9
    dct_basis = dct(np.eye(_MEL_BAND_COUNT), norm="ortho")[:, :MFCC_COUNT]
    bins_to_bands = (filterbank / filterbank.sum(0)).T
    bands_to_bins = filterbank / filterbank.sum(1, keepdims=True)
    return torch.tensor(bands_to_bins @ dct_basis @ dct_basis.T @ bins_to_bands, dtype=torch.float32)
