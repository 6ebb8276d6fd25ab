"""RMS levels and signal-to-noise ratios. Importing this module does not import PyTorch."""

import math
from typing import TYPE_CHECKING

import numpy as np

from earguard.audio import Audio

if TYPE_CHECKING:
    from torch import Tensor


def compute_rms(samples: Audio) -> float:
    """Return the root mean square, accumulated in float64. It is 0 for an empty array."""
    return math.sqrt(np.square(samples, dtype=np.float64).mean()) if len(samples) else 0.0


def compute_tensor_rms(values: Tensor, dim: int | tuple[int, ...] | None = None) -> Tensor:
    """Return the differentiable root mean square, in the dtype of `values`. It has no lower bound.

    Args:
        values: The signal.
        dim: The dimensions to reduce, which are kept with size 1. None reduces all dimensions to a scalar.
    """
    squares = values.square()
    return (squares.mean() if dim is None else squares.mean(dim, keepdim=True)).sqrt()


def compute_attenuated_rms(samples: Audio, attenuation_db: float) -> float:
    """Return the RMS of a signal that is `attenuation_db` below `samples`."""
    return compute_rms(samples) * math.pow(10, -attenuation_db / 20)


def compute_snr_db(signal: Audio, noise: Audio) -> float | None:
    """Return the signal-to-noise ratio in dB, or None if either input is all zeros."""
    if not (signal.any() and noise.any()):
        return None
    return 20 * math.log10(compute_rms(signal) / compute_rms(noise))
