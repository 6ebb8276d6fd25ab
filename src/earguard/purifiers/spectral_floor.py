"""A spectral floor, which overwrites the low-power time-frequency bins that a quiet attack depends on."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from earguard.dsp.arrays import Array
from earguard.dsp.spectral import HANN_MEAN_SQUARE, compute_phase_factors, compute_power, compute_stft, run_griffin_lim
from earguard.purifiers.base import DifferentiablePurifier, compute_detached_rms, sample_white_noise

FFT_SIZE = 512
DEFAULT_FLOOR_DB = 22
FloorDb = Annotated[float, Field(ge=0, le=100)]
"""The attenuation of the floor relative to the clip's RMS. A smaller value gives a higher floor."""

_PHASE_NOISE_GAIN = 10 ** (10 / 20)
"""The noise that randomizes the phase is 10 dB above the floor."""


@dataclass(frozen=True, kw_only=True)
class SpectralFloor(DifferentiablePurifier):
    """Raises every bin below a flat floor to that floor, with a random phase. High-power bins are preserved.

    This is the last stage of the GAN purifiers, and therefore the control that isolates the effect of their networks.
    """

    floor_db: FloorDb = DEFAULT_FLOOR_DB
    supports_numpy = True

    def transform_waveform(self, waveform: Array, rng: np.random.Generator) -> Array:
        normalized = waveform / compute_detached_rms(waveform)
        power = compute_power(compute_stft(normalized, FFT_SIZE))
        return apply_spectral_floor(normalized, power, self.floor_db, rng)


def compute_noise_power(snr_db: float) -> float:
    """Return the mean power per STFT bin of white noise that is `snr_db` below an RMS of 1."""
    return HANN_MEAN_SQUARE * FFT_SIZE * 10 ** (-snr_db / 10)


def apply_spectral_floor(
    waveform: Array, power: Array, floor_db: float, rng: np.random.Generator, griffin_lim_iteration_count: int = 0
) -> Array:
    """Synthesize a waveform from `power`, clamped to the floor, and the phase of `waveform` with added noise.

    The unmodified phase would restore the attack, because overlapping frames couple phase and magnitude.

    Args:
        waveform: The source of the phase, shape (samples,), with an RMS of 1.
        power: The power spectrogram, shape (bins, frames).
        floor_db: The attenuation of the floor relative to an RMS of 1.
        rng: The source of the phase noise.
        griffin_lim_iteration_count: The number of iterations that refine the phase.
    """
    phase_noise = sample_white_noise(waveform, rng) * _PHASE_NOISE_GAIN * 10 ** (-floor_db / 20)
    magnitudes = power.clip(min=compute_noise_power(floor_db)) ** 0.5
    phases = compute_phase_factors(compute_stft(waveform + phase_noise, FFT_SIZE))
    return run_griffin_lim(magnitudes, phases, len(waveform), griffin_lim_iteration_count)
