"""Vaidya et al.'s hidden voice commands, synthesized by MFCC inversion."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from earguard.attacks.base import HIDDEN, Budget, Task
from earguard.audio import SAMPLE_RATE, Audio
from earguard.dsp.levels import compute_rms
from earguard.dsp.mfcc import create_tensorflow_filterbank
from earguard.dsp.spectral import compute_istft, compute_power, compute_stft
from earguard.recognizers.base import Recognizer

_FFT_SIZE = 512
_MIN_COEFFICIENT_COUNT = 4
_MAX_COEFFICIENT_COUNT = 40
_FILTER_ITERATION_COUNT = 4


class CocaineNoodles:
    """An attack that resynthesizes a command from a few MFCCs, which keeps its transcript but not its intelligibility.

    Based on "Cocaine Noodles: Exploiting the Gap between Human and Machine Speech Recognition" (2015). Only the number
    of coefficients is varied, from the smallest to the largest. The SNR budget does not apply.
    """

    goals = HIDDEN
    default_budget = Budget(steps=60)

    def __init__(self, recognizer: Recognizer, budget: Budget) -> None:
        self._step_count = budget.steps

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        descending_counts = np.geomspace(_MAX_COEFFICIENT_COUNT, _MIN_COEFFICIENT_COUNT, self._step_count)
        for coefficient_count in descending_counts[::-1]:
            yield _resynthesize_from_mfcc(task.carrier, round(coefficient_count), rng)


def _resynthesize_from_mfcc(command: Audio, coefficient_count: int, rng: np.random.Generator) -> Audio:
    """Filter white noise so that it has the first `coefficient_count` MFCCs and the RMS of `command`."""
    filterbank = create_tensorflow_filterbank(_FFT_SIZE, torch.device("cpu"))
    dct_matrix = dct(np.eye(filterbank.shape[1]), norm="ortho")
    dct_basis = torch.tensor(dct_matrix[:, :coefficient_count], dtype=torch.float32)

    def compute_log_mel_power(spectrum: Tensor) -> Tensor:
        return ((filterbank / filterbank.sum(0)).T @ compute_power(spectrum) + 1e-10).log()

    command_spectrum = compute_stft(torch.tensor(command), _FFT_SIZE)
    target_log_power = dct_basis @ dct_basis.T @ compute_log_mel_power(command_spectrum)
    waveform = torch.from_numpy(rng.standard_normal(len(command), np.float32)) / SAMPLE_RATE
    # Frames overlap, so a single filtering pass does not give each frame its target spectrum.
    for _ in range(_FILTER_ITERATION_COUNT):
        spectrum = compute_stft(waveform, _FFT_SIZE)
        band_gains = ((target_log_power - compute_log_mel_power(spectrum)) / 2).exp()
        waveform = compute_istft(spectrum * (filterbank @ band_gains), len(command))
    samples: Audio = waveform.numpy()
    return samples * np.float32(compute_rms(command) / max(compute_rms(samples), 1e-12))
