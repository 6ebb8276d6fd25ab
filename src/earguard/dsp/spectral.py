"""Differentiable short-time Fourier analysis and resynthesis."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from earguard.dsp.arrays import (
    Array,
    convert_like,
    get_namespace,
    overlap_add,
    pad_last_axis,
    split_frames,
    stop_gradient,
)

HANN_MEAN_SQUARE = 3 / 8

_GRIFFIN_LIM_MOMENTUM = 0.95
_MIN_MAGNITUDE = 1e-12
_FFT_RADICES = (2, 3, 5)


def find_fast_fft_size(min_size: int) -> int:
    """Return the smallest size of at least `min_size` that has only small prime factors."""
    sizes = [1]
    for radix in _FFT_RADICES:
        for size in sizes:  # The loop also visits the sizes that it appends.
            if size < min_size:
                sizes.append(size * radix)
    return min(size for size in sizes if size >= min_size)


def compute_power[Values: Array](spectrum: Values) -> Values:
    """Return the squared magnitude. Unlike `abs() ** 2`, its gradient is well defined at zero."""
    return spectrum.real**2 + spectrum.imag**2


def compute_phase_factors[Values: Array](spectrum: Values) -> Values:
    """Return complex values of unit magnitude with the phase of `spectrum`, or 0 where it is 0."""
    return spectrum / abs(spectrum).clip(min=_MIN_MAGNITUDE)


def compute_stft[Values: Array](
    waveform: Values,
    fft_size: int,
    hop_samples: int | None = None,
    window_samples: int | None = None,
    padding_mode: str = "constant",
) -> Values:
    """Return the complex STFT of centered frames, shape (..., bins, frames).

    Args:
        waveform: Shape (..., samples).
        fft_size: An even number.
        hop_samples: The distance between frames. The default is a quarter of `fft_size`.
        window_samples: The length of the Hann window. The default and maximum is `fft_size`.
        padding_mode: "constant" or "reflect".
    """
    window = convert_like(_create_window(window_samples or fft_size, fft_size), waveform)
    padded = pad_last_axis(waveform, fft_size // 2, fft_size // 2, padding_mode)
    frames = split_frames(padded, fft_size, hop_samples or fft_size // 4)
    return get_namespace(waveform).fft.rfft(frames * window).mT


def compute_istft[Values: Array](
    spectrum: Values, length: int, hop_samples: int | None = None, window_samples: int | None = None
) -> Values:
    """Invert `compute_stft`, and return `length` samples."""
    fft_size = 2 * (spectrum.shape[-2] - 1)
    hop_samples = hop_samples or fft_size // 4
    window = _create_window(window_samples or fft_size, fft_size)
    frames = get_namespace(spectrum).fft.irfft(spectrum.mT) * convert_like(window, spectrum)
    window_power = overlap_add(np.broadcast_to(window**2, frames.shape[-2:]), hop_samples)
    samples = slice(fft_size // 2, fft_size // 2 + length)
    return overlap_add(frames, hop_samples)[..., samples] / convert_like(window_power[samples], spectrum)


def run_griffin_lim[Values: Array](
    magnitudes: Values, initial_phase: Values, length: int, iteration_count: int
) -> Values:
    """Reconstruct a waveform by fast Griffin-Lim (Perraudin et al., 2013). Gradients treat the phase as constant.

    Args:
        magnitudes: The target STFT magnitudes, shape (bins, frames).
        initial_phase: Complex values of unit magnitude, shape (bins, frames).
        length: The sample count of the result.
        iteration_count: The number of phase updates.
    """
    target_magnitudes = stop_gradient(magnitudes)
    fft_size = 2 * (len(magnitudes) - 1)
    phase = initial_phase
    previous_spectrum = 0
    for _ in range(iteration_count):
        spectrum = compute_stft(compute_istft(target_magnitudes * phase, length), fft_size)
        phase = compute_phase_factors(spectrum + _GRIFFIN_LIM_MOMENTUM * (spectrum - previous_spectrum))
        previous_spectrum = spectrum
    return compute_istft(magnitudes * phase, length)


def resynthesize_with_window(waveform: Array, window_samples: int, window_scale: float) -> Array:
    """Resynthesize `waveform` from its own phase and the magnitudes of a window that is `window_scale` times as long.

    This emulates a change of the analysis window for a model that has no STFT front end.
    """
    scaled_window_samples = 2 * round(window_samples * window_scale / 2)
    fft_size = max(window_samples, scaled_window_samples)
    hop_samples = min(window_samples, scaled_window_samples) // 4
    gain = (window_samples / scaled_window_samples) ** 0.5
    magnitudes = gain * abs(compute_stft(waveform, fft_size, hop_samples, scaled_window_samples))
    namespace = get_namespace(waveform)
    angles = namespace.angle(compute_stft(waveform, fft_size, hop_samples, window_samples))
    return compute_istft(magnitudes * namespace.exp(1j * angles), len(waveform), hop_samples, window_samples)


@lru_cache
def _create_window(window_samples: int, fft_size: int) -> NDArray[np.float32]:
    """Return a periodic Hann window that is centered in `fft_size` samples."""
    window = np.hanning(window_samples + 1)[:-1].astype(np.float32)
    padding = fft_size - window_samples
    return np.pad(window, (padding // 2, padding - padding // 2))
