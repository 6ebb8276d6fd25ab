"""A simulation of Zhang et al.'s ultrasonic voice commands."""

from collections.abc import Iterator

import numpy as np
import soxr
from scipy.signal import butter, sosfiltfilt

from earguard.attacks.base import HIDDEN, Budget, Task
from earguard.audio import SAMPLE_RATE, Audio
from earguard.dsp.levels import compute_rms
from earguard.recognizers.base import Recognizer

ULTRASOUND_SAMPLE_RATE = 192_000
_CARRIER_FREQUENCY_HZ = 30_000
_MODULATION_DEPTHS = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1)
_QUADRATIC_GAIN = 0.1
_MICROPHONE_NOISE_RMS = 3e-6
_HIGHPASS_ORDER = 2
_HIGHPASS_CUTOFF_HZ = 20


class Dolphin:
    """An attack that modulates a spoken command onto ultrasound, which a microphone's nonlinearity demodulates.

    Based on "DolphinAttack: Inaudible Voice Commands" (2017). The loudspeaker and the microphone are simulated, and the
    candidate is the microphone's recording. The highest modulation depth is tried first; it has the longest range and
    the most distortion. The SNR budget does not apply.
    """

    goals = HIDDEN
    default_budget = Budget(steps=len(_MODULATION_DEPTHS))

    def __init__(self, recognizer: Recognizer, budget: Budget) -> None:
        self._modulation_depths = _MODULATION_DEPTHS[: budget.steps]

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        for modulation_depth in self._modulation_depths:
            recording = simulate_microphone(modulate_ultrasound(task.carrier, modulation_depth), rng)
            yield recording * np.float32(compute_rms(task.carrier) / compute_rms(recording))


def modulate_ultrasound(command: Audio, modulation_depth: float) -> Audio:
    """Amplitude-modulate a 16 kHz command onto a 30 kHz sinusoid, sampled at `ULTRASOUND_SAMPLE_RATE`."""
    baseband = soxr.resample(command / np.abs(command).max(), SAMPLE_RATE, ULTRASOUND_SAMPLE_RATE)
    envelope = 1 + modulation_depth * baseband
    sinusoid = np.cos(2 * np.pi * _CARRIER_FREQUENCY_HZ / ULTRASOUND_SAMPLE_RATE * np.arange(len(envelope)))
    ultrasound: Audio = (envelope * sinusoid / 2).astype(np.float32)
    return ultrasound


def simulate_microphone(ultrasound: Audio, rng: np.random.Generator, quadratic_gain: float = _QUADRATIC_GAIN) -> Audio:
    """Apply the nonlinearity `x + quadratic_gain * x**2`, resample to 16 kHz, remove the DC offset and add noise."""
    quadratic_term = ultrasound**2 - np.mean(ultrasound**2)
    baseband = soxr.resample(ultrasound + quadratic_gain * quadratic_term, ULTRASOUND_SAMPLE_RATE, SAMPLE_RATE)
    highpass_filter = butter(_HIGHPASS_ORDER, _HIGHPASS_CUTOFF_HZ, "highpass", fs=SAMPLE_RATE, output="sos")
    baseband = sosfiltfilt(highpass_filter, baseband, padlen=0)
    recording: Audio = (baseband + _MICROPHONE_NOISE_RMS * rng.standard_normal(len(baseband))).astype(np.float32)
    return recording
