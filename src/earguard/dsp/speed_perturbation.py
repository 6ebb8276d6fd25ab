"""Random speed perturbation, which preserves speech but desynchronizes a sample-aligned attack."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from earguard.audio import MAX_SEGMENT_S, SAMPLE_RATE
from earguard.dsp.arrays import Array, get_namespace, pad_last_axis
from earguard.dsp.spectral import find_fast_fft_size

_SPEED_CHANGE_RANGE = (0.04, 0.08)
_DELAY_RANGE_S = (0.05, 0.15)
_SLOWDOWN_PROBABILITY = 0.5
_DURATION_MARGIN_S = 0.1
_FFT_PADDING_SAMPLES = SAMPLE_RATE // 10
"""Zero padding that limits the circular wraparound of FFT resampling."""


@dataclass(frozen=True)
class SpeedPerturbation:
    """A speed change and a delay. It is differentiable, so that adaptive attacks can optimize through it."""

    speed: float
    delay_s: float

    @classmethod
    def sample(cls, rng: np.random.Generator, sample_count: int) -> Self:
        """Sample parameters that keep a clip of `sample_count` samples within `MAX_SEGMENT_S`."""
        speed_change = rng.uniform(*_SPEED_CHANGE_RANGE)
        delay_s = rng.uniform(*_DELAY_RANGE_S)
        prefers_slowdown = rng.random() < _SLOWDOWN_PROBABILITY
        slowed_duration_s = sample_count / SAMPLE_RATE / (1 - speed_change) + delay_s
        can_slow_down = slowed_duration_s < MAX_SEGMENT_S - _DURATION_MARGIN_S
        return cls(1 - speed_change if prefers_slowdown and can_slow_down else 1 + speed_change, delay_s)

    def __call__(self, waveform: Array) -> Array:
        """Resample `waveform`, shape (samples,), and prepend `delay_s` of zeros."""
        fft = get_namespace(waveform).fft
        fft_size = find_fast_fft_size(len(waveform) + _FFT_PADDING_SAMPLES)
        resampled = fft.irfft(fft.rfft(waveform, fft_size), round(fft_size / self.speed)) / self.speed
        return pad_last_axis(resampled[: round(len(waveform) / self.speed)], round(self.delay_s * SAMPLE_RATE), 0)

    def to_source_time(self, time_s: float) -> float:
        """Map `time_s` in the transformed waveform to seconds in the original."""
        return max(0.0, (time_s - self.delay_s) * self.speed)
