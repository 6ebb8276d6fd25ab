"""Projected gradient descent, parameterized by a loss, a constraint and a step direction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from earguard.audio import Audio
from earguard.audio.wav import PCM16_FULL_SCALE
from earguard.dsp.levels import compute_tensor_rms
from earguard.dsp.spectral import compute_istft, compute_power, compute_stft

_FFT_SIZE = 512
_LEARNING_RATE_DECAY_STEPS = 50
"""The step index at which inverse-time decay has halved the learning rate."""
_FINAL_LEARNING_RATE_FRACTION = 0.05
"""Where linear decay ends."""
_MIN_SECOND_MOMENT_DECAY = 0.4
_RELATIVE_EPSILON = 1e-6
_MAGNITUDE_FLOOR = 1e-4
_MAGNITUDE_EXPONENT = 0.15

type StepDirection = Callable[[Tensor, Tensor], Tensor]
"""Maps a gradient and the current perturbation, both of shape (samples,), to an ascent direction with an RMS near 1."""


class Constraint(Protocol):
    """The set of feasible perturbations."""

    @property
    def radius(self) -> float:
        """The amplitude bound, which is also the unit of the learning rate."""
        ...

    def project(self, perturbation: Tensor) -> Tensor:
        """Map a perturbation into the feasible set."""
        ...


@dataclass(frozen=True)
class RmsBall:
    """The perturbations whose RMS along the last dimension is at most `radius`."""

    radius: float

    def project(self, perturbation: Tensor) -> Tensor:
        rms = compute_tensor_rms(perturbation, dim=-1)
        return perturbation * (self.radius / rms.clamp(min=self.radius))


@dataclass(frozen=True)
class LinfBall:
    """The perturbations whose peak amplitude is at most `radius`."""

    radius: float

    def project(self, perturbation: Tensor) -> Tensor:
        return perturbation.clamp(-self.radius, self.radius)


class SpectralAdam:
    """A `StepDirection` like Adam's, with one adaptive scale for each STFT bin instead of each sample.

    A waveform gradient is dominated by the clip's quietest bins, where the loss is steep but has high curvature.
    Equalizing the bins, with a bias toward the louder ones, lowers the loss in fewer steps.

    Args:
        carrier: The clip whose magnitude spectrum, with the perturbation added, sets that bias. None disables it.
        momentum: The decay of the first moment. The decay of the second moment is derived from it.
        preconditioned_step_count: The steps over which the adaptive scales fade to 1, or None to keep them. On an
            adversarially trained model the power bound is the limit, and the plain gradient makes the best use of it.
    """

    def __init__(
        self, carrier: Audio | None = None, momentum: float = 0.85, preconditioned_step_count: int | None = None
    ) -> None:
        self._preconditioned_step_count = preconditioned_step_count
        self._step_index = 0
        self._carrier = None if carrier is None else torch.tensor(carrier)
        self._first_moment_decay = momentum
        self._second_moment_decay = _MIN_SECOND_MOMENT_DECAY + (1 - _MIN_SECOND_MOMENT_DECAY) * momentum
        self._first_moment = torch.zeros(())
        self._second_moment = torch.zeros(())

    def __call__(self, gradient: Tensor, perturbation: Tensor) -> Tensor:
        spectrum = compute_stft(normalize_rms(gradient), _FFT_SIZE)
        power = compute_power(spectrum)
        smoothed_power = avg_pool2d(power[None], kernel_size=3, stride=1, padding=1, count_include_pad=False)[0]
        self._first_moment = self._first_moment_decay * self._first_moment + spectrum
        self._second_moment = self._second_moment_decay * self._second_moment + smoothed_power
        denominator = (self._second_moment + _RELATIVE_EPSILON * self._second_moment.mean() + 1e-20).sqrt()
        if self._preconditioned_step_count is not None:
            remaining_step_count = max(0, self._preconditioned_step_count - self._step_index)
            denominator = denominator ** (remaining_step_count / max(1, self._preconditioned_step_count))
        self._step_index += 1
        update = self._first_moment / denominator
        if self._carrier is not None:
            magnitude = compute_stft(self._carrier + perturbation, _FFT_SIZE).abs()
            update = update * (magnitude + _MAGNITUDE_FLOOR) ** _MAGNITUDE_EXPONENT
        return normalize_rms(compute_istft(update, len(gradient)))


def compute_sign_direction(gradient: Tensor, perturbation: Tensor) -> Tensor:
    """Return the `StepDirection` of FGSM and PGD."""
    return gradient.sign()


def minimize_loss[Metrics](
    loss_function: Callable[[Tensor], tuple[Tensor, Metrics]],
    initial_perturbation: Tensor,
    constraint: Constraint,
    direction: StepDirection,
    *,
    step_count: int,
    learning_rate: float,
    decays_linearly: bool = False,
) -> Iterator[tuple[Tensor, Metrics]]:
    """Minimize a loss by projected gradient descent with a decaying learning rate.

    The loss is evaluated on perturbations quantized to 16 bits, so that a success survives saving as a WAV file.

    Args:
        loss_function: Maps a perturbation to a scalar loss and to auxiliary metrics, such as a success flag.
        initial_perturbation: Shape (samples,).
        constraint: The feasible set.
        direction: Maps each gradient to an ascent direction.
        step_count: The number of loss evaluations.
        learning_rate: The size of the first step, as a fraction of `constraint.radius`.
        decays_linearly: Use linear decay, which converges within `step_count`, instead of inverse-time decay.

    Yields:
        The quantized perturbation and its metrics, before each update.
    """
    perturbation = constraint.project(initial_perturbation)
    for step_index in range(step_count):
        quantized_perturbation = truncate_to_pcm16(perturbation).requires_grad_()
        with torch.enable_grad():
            loss, metrics = loss_function(quantized_perturbation)
        yield quantized_perturbation.detach(), metrics
        [gradient] = torch.autograd.grad(loss, quantized_perturbation)
        gradient = gradient.nan_to_num(nan=0, posinf=0, neginf=0)
        step_size = learning_rate * constraint.radius
        if decays_linearly:
            step_size *= 1 - (1 - _FINAL_LEARNING_RATE_FRACTION) * step_index / step_count
        else:
            step_size /= 1 + step_index / _LEARNING_RATE_DECAY_STEPS
        perturbation = constraint.project(perturbation - step_size * direction(gradient, perturbation))


def truncate_to_pcm16(perturbation: Tensor) -> Tensor:
    """Quantize to the 16-bit grid. Rounding is toward zero, so it never violates a constraint."""
    return (perturbation * PCM16_FULL_SCALE).trunc() / PCM16_FULL_SCALE


def normalize_rms(waveform: Tensor) -> Tensor:
    """Scale a waveform to an RMS of 1."""
    return waveform / compute_tensor_rms(waveform).clamp(min=1e-20)
