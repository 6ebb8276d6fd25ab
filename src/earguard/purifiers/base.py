"""The purifier protocol, and a base class for purifiers that provide gradients."""

from abc import ABC, abstractmethod
from typing import Protocol, runtime_checkable

import numpy as np

from earguard.audio import Audio
from earguard.dsp.arrays import Array, convert_like, pad_last_axis, stop_gradient, to_numpy
from earguard.optional_dependencies import import_pytorch


@runtime_checkable
class Purifier(Protocol):
    """An input transformation that removes adversarial perturbations.

    Its options are the keyword-only parameters of its class. Two names are reserved: `device` receives the selected
    device, and `folder` the directory in `NAME:DIRECTORY`.
    """

    def purify(self, clip: Audio, rng: np.random.Generator) -> Audio:
        """Return the purified samples of a mono 16 kHz clip of up to 30 s. `rng` is the only source of randomness."""
        ...


class DifferentiablePurifier(ABC):
    """A purifier that preserves the RMS level and provides gradients, so that adaptive attacks use its exact code."""

    version = "1"
    """It must change whenever the output does, which invalidates fitted profiles and cached results."""

    supports_numpy = False
    """Whether `transform_waveform` also accepts a NumPy array, so that `purify` does not need PyTorch."""

    @abstractmethod
    def transform_waveform(self, waveform: Array, rng: np.random.Generator) -> Array:
        """Map a waveform tensor of shape (samples,) to one of the same shape, at any level."""

    def purify_waveform(self, waveform: Array, rng: np.random.Generator) -> Array:
        """Transform `waveform`, restore its level, and clip the result to [-1, 1]."""
        transformed = self.transform_waveform(waveform, rng)
        gain = _compute_detached_norm(waveform) / _compute_detached_norm(transformed).clip(min=1e-12)
        return (transformed * gain).clip(-1, 1)

    def purify(self, clip: Audio, rng: np.random.Generator) -> Audio:
        if not clip.any():
            return clip.copy()
        return to_numpy(self.purify_waveform(clip if self.supports_numpy else import_pytorch().tensor(clip), rng))


def apply_purifier(purifier: Purifier, clip: Audio, rng: np.random.Generator) -> Audio:
    """Run any purifier, including a plug-in that modifies its input or returns a dtype other than float32."""
    return np.ascontiguousarray(purifier.purify(clip.copy(), rng), np.float32)


def apply_purifier_with_gradient(purifier: Purifier, waveform: Array, rng: np.random.Generator) -> Array:
    """Return the purified tensor. For a non-differentiable purifier, the backward pass is the identity (BPDA)."""
    if isinstance(purifier, DifferentiablePurifier):
        return purifier.purify_waveform(waveform, rng)
    purified = convert_like(apply_purifier(purifier, to_numpy(waveform), rng), waveform)
    truncated = waveform[: len(purified)]
    straight_through = truncated - stop_gradient(truncated)
    return purified + pad_last_axis(straight_through, 0, len(purified) - len(truncated))


def compute_detached_rms(waveform: Array) -> Array:
    """Return the RMS as a positive scalar without a gradient, for use as a divisor."""
    return (_compute_detached_norm(waveform) / len(waveform) ** 0.5).clip(min=1e-12)


def sample_white_noise[Values: Array](waveform: Values, rng: np.random.Generator) -> Values:
    """Return Gaussian noise of unit variance, with the length of `waveform`."""
    return convert_like(rng.standard_normal(len(waveform), np.float32), waveform)


def _compute_detached_norm(waveform: Array) -> Array:
    return (stop_gradient(waveform) ** 2).sum() ** 0.5
