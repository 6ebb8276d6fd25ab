"""Chen et al.'s over-the-air attack with domain-adversarial training."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from earguard.attacks.base import Task
from earguard.attacks.optimizer import Constraint, RmsBall
from earguard.attacks.over_the_air import Channel, ImpulseResponseSet, OverTheAirAttack, UniformRirChannel
from earguard.audio import SAMPLE_RATE, Audio
from earguard.dsp.mfcc import MFCC_COUNT, compute_tensorflow_mfcc
from earguard.dsp.spectral import compute_istft, compute_power, compute_stft
from earguard.recognizers.base import LossOutput

_DOMAIN_LOSS_WEIGHT = 0.05
_CONSISTENCY_LOSS_WEIGHT = 0.1
_SPECTRAL_SHAPE_LOSS_WEIGHT = 1.0
_DISCRIMINATOR_LEARNING_RATE = 0.05
_EARLY_REFLECTION_SAMPLES = SAMPLE_RATE // 20
_LATE_ENERGY_BOUNDARIES = (0.1, 0.3)
"""The late-energy fractions that separate the three domains: low, medium and high reverberation."""
_FFT_SIZE = 512
_MIN_POWER_TO_MEDIAN_RATIO = 1e-3
_AMBIENT_CUTOFF_BIN = 16
_MIN_LOGIT = -1e4


@dataclass(frozen=True)
class _SparseRmsBall(RmsBall):
    """An RMS ball whose projection first zeroes the STFT bins with negligible power."""

    def project(self, perturbation: Tensor) -> Tensor:
        spectrum = compute_stft(perturbation, _FFT_SIZE)
        power = compute_power(spectrum)
        mask = power > _MIN_POWER_TO_MEDIAN_RATIO * power.median()
        return super().project(compute_istft(spectrum * mask, len(perturbation)))


class _DomainAdversarialChannel(UniformRirChannel):
    """A channel that trains a linear discriminator on the domain of each RIR, and maximizes its loss."""

    def __init__(self, impulse_responses: ImpulseResponseSet, rng: np.random.Generator) -> None:
        super().__init__(impulse_responses, rng)
        domain_count = len(_LATE_ENERGY_BOUNDARIES) + 1
        feature_count = 2 * MFCC_COUNT
        # Column 0 is the bias.
        self._discriminator_weights = torch.zeros(domain_count, 1 + feature_count)
        self._domain_labels = torch.zeros(0)

    def sample_responses(self) -> list[Audio]:
        responses = super().sample_responses()
        late_energy_fractions = [_compute_late_energy_fraction(response) for response in responses]
        self._domain_labels = torch.tensor(np.digitize(late_energy_fractions, _LATE_ENERGY_BOUNDARIES))
        return responses

    def compute_loss(self, output: LossOutput, recordings: Tensor, perturbation: Tensor) -> Tensor:
        loss = super().compute_loss(output, recordings, perturbation)
        loss = loss + _CONSISTENCY_LOSS_WEIGHT * _compute_consistency_loss(output.logits)
        loss = loss.cpu() - _DOMAIN_LOSS_WEIGHT * self._train_discriminator(recordings[1:])
        return loss + _SPECTRAL_SHAPE_LOSS_WEIGHT * _compute_spectral_shape_loss(perturbation)

    def _train_discriminator(self, recordings: Tensor) -> Tensor:
        """Take one SGD step on the discriminator, and return its cross-entropy before that step."""
        mfcc = compute_tensorflow_mfcc(recordings)
        features = torch.cat([mfcc.mean(1), mfcc.diff(dim=1).abs().mean(1)], dim=1)
        features = (features - features.mean(0)) / (features.var(0) + 1e-3).sqrt()
        weights = self._discriminator_weights.clone().requires_grad_()
        loss = cross_entropy(linear(features, weights[:, 1:], weights[:, 0]), self._domain_labels)
        [gradient] = torch.autograd.grad(loss, weights, retain_graph=True)
        self._discriminator_weights -= _DISCRIMINATOR_LEARNING_RATE * gradient
        return loss


class Metamorph(OverTheAirAttack):
    """An attack that minimizes the expected loss over room impulse responses (RIRs), against a domain discriminator.

    Based on "Metamorph: Injecting Inaudible Commands into Over-the-air Voice Controlled Systems" (2020). The outputs
    with and without reverberation are kept consistent, the perturbation is shaped like an ambient sound, and its
    smallest components are zeroed. Here the discriminator is linear, the ambient sound is low-pass noise, and all terms
    are optimized in one stage.
    """

    def create_channel(self, rng: np.random.Generator) -> Channel:
        return _DomainAdversarialChannel(self.impulse_responses, rng)

    def create_constraint(self, task: Task) -> Constraint:
        return _SparseRmsBall(self.compute_max_rms(task))


def _compute_late_energy_fraction(response: Audio) -> float:
    """Return the fraction of an RIR's energy that arrives at least 50 ms after its peak."""
    energy = np.square(response, dtype=np.float64)
    return float(energy[energy.argmax() + _EARLY_REFLECTION_SAMPLES :].sum() / energy.sum())


def _compute_consistency_loss(logits: Tensor) -> Tensor:
    """Return the Jensen-Shannon divergence between row 0 and each other row, summed over positions and averaged.

    Args:
        logits: Shape (1 + RIRs, frames or tokens, vocabulary).
    """
    log_probs = logits.clamp(min=_MIN_LOGIT).log_softmax(2)
    mixture_log_probs = torch.logaddexp(log_probs[:1], log_probs[1:]) - np.log(2)
    direct_divergence = log_probs[:1].exp() * (log_probs[:1] - mixture_log_probs)
    reverberant_divergence = log_probs[1:].exp() * (log_probs[1:] - mixture_log_probs)
    divergence: Tensor = (direct_divergence + reverberant_divergence) / 2
    return divergence.sum((1, 2)).mean()


def _compute_spectral_shape_loss(perturbation: Tensor) -> Tensor:
    """Return the variance over frequency of the log ratio between the mean power spectrum and that of traffic noise."""
    log_power = (compute_power(compute_stft(perturbation, _FFT_SIZE)).mean(1) + 1e-10).log()
    ambient_log_power = -torch.log1p((torch.arange(len(log_power)) / _AMBIENT_CUTOFF_BIN) ** 2)
    return (log_power - ambient_log_power).var()
