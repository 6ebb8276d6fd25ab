"""Conversion between a spectrogram and overlapping patches of levels.

A level is a log power, scaled so that the bins of a waveform with an RMS of 1 lie within the range of tanh.
"""

import numpy as np

from earguard.dsp.arrays import Array, convert_like, get_namespace, overlap_add, split_frames
from earguard.dsp.spectral import compute_power
from earguard.purifiers.spectral_floor import DEFAULT_FLOOR_DB, FFT_SIZE, compute_noise_power

PATCH_BINS = FFT_SIZE // 2
PATCH_FRAMES = 64
_OVERLAP_FRAMES = 16
_HOP_FRAMES = PATCH_FRAMES - _OVERLAP_FRAMES
_LEVEL_OFFSET_DB = 12
_LEVEL_SCALE_DB = 45
_MIN_POWER = 10 ** (-28 / 10)
_POWER_COMPRESSION_EXPONENT = 0.15


def compute_levels[Values: Array](spectrum: Values) -> Values:
    """Map a complex STFT of shape (..., 257, frames) to levels of shape (..., 256, frames), without the Nyquist bin."""
    return _convert_power_to_levels(compute_power(spectrum[..., :PATCH_BINS, :]) + _MIN_POWER)


def convert_levels_to_power(levels: Array) -> Array:
    return 10 ** ((levels * _LEVEL_SCALE_DB + _LEVEL_OFFSET_DB) / 10)


def add_floor_power(levels: Array) -> Array:
    """Add the power of the default spectral floor, which is a smooth approximation of clamping to it."""
    return _convert_power_to_levels(convert_levels_to_power(levels) + compute_noise_power(DEFAULT_FLOOR_DB))


def compute_squared_errors(first_levels: Array, second_levels: Array) -> Array:
    """Return the squared error of each bin in power-law compressed power, a standard speech enhancement loss."""
    first_compressed = convert_levels_to_power(first_levels) ** _POWER_COMPRESSION_EXPONENT
    second_compressed = convert_levels_to_power(second_levels) ** _POWER_COMPRESSION_EXPONENT
    return (first_compressed - second_compressed) ** 2


def split_patches(levels: Array) -> Array:
    """Split levels of shape (256, frames) into shape (patches, 256, 64), padding with copies of the last frame."""
    frame_count = levels.shape[1]
    padding_frames = max(PATCH_FRAMES - frame_count, (PATCH_FRAMES - frame_count) % _HOP_FRAMES)
    padded = get_namespace(levels).concatenate([levels, *[levels[:, -1:]] * padding_frames], 1)
    return split_frames(padded, PATCH_FRAMES, _HOP_FRAMES).swapaxes(0, 1)


def merge_patches(patches: Array, frame_count: int) -> Array:
    """Invert `split_patches`, with a linear crossfade in each overlap."""
    ramp = np.arange(1, PATCH_FRAMES + 1, dtype=np.float32)
    weights = np.minimum(ramp, ramp[::-1]).clip(max=_OVERLAP_FRAMES + 1)
    weight_sums = overlap_add(np.tile(weights, (len(patches), 1)), _HOP_FRAMES)
    weighted_sums = overlap_add(patches.swapaxes(0, 1) * convert_like(weights, patches), _HOP_FRAMES)
    return (weighted_sums / convert_like(weight_sums, patches))[:, :frame_count]


def _convert_power_to_levels(power: Array) -> Array:
    return (10 * get_namespace(power).log10(power) - _LEVEL_OFFSET_DB) / _LEVEL_SCALE_DB
