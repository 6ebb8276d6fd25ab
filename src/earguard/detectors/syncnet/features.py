"""SyncNet's audio features: the MFCCs of python_speech_features with its default parameters."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earguard.audio import Audio
from earguard.audio.wav import PCM16_FULL_SCALE
from earguard.dsp.mfcc import PSF_PREEMPHASIS, compute_psf_cepstra

HOP_SAMPLES = 160

_MFCC_COUNT = 13
_WINDOW_SAMPLES = 400
_FFT_SIZE = 512


def compute_mfcc(samples: Audio) -> NDArray[np.float32]:
    """Return shape (len(samples) // HOP_SAMPLES, 13). The last frames are padded with zeros."""
    pcm = PCM16_FULL_SCALE * samples.astype(np.float64)
    emphasized = pcm - PSF_PREEMPHASIS * np.pad(pcm[:-1], (1, 0))
    padded = np.pad(emphasized, (0, _WINDOW_SAMPLES - HOP_SAMPLES))
    frames = sliding_window_view(padded, _WINDOW_SAMPLES)[::HOP_SAMPLES]
    power = np.abs(np.fft.rfft(frames, _FFT_SIZE)) ** 2 / _FFT_SIZE
    return compute_psf_cepstra(torch.tensor(power, dtype=torch.float32))[:, :_MFCC_COUNT].numpy()
