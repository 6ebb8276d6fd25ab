"""Adversarial training of a GAN through frozen recognizers (Joshi et al., 2022)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from earguard.audio import SAMPLE_RATE
from earguard.purifiers import PURIFIERS
from earguard.purifiers.gan.model import Gan
from earguard.recognizers.base import Recognizer
from earguard.recognizers.capabilities import require_gradients
from earguard.training.cropping import PcmClip, sample_crop

_MAX_CROP_SAMPLES = 5 * SAMPLE_RATE // 2
_CROP_RMS = 0.05
_SNR_RANGE_DB = (20, 35)
_STEP_SIZE = 0.8
"""Relative to the radius of the L2 ball."""
_EPSILON = 1e-20


class RecognizerGradient(NamedTuple):
    """The result of `RecognizerLoss.compute_gradient`."""

    gradients: list[Tensor]
    """One tensor for each parameter of the GAN. Only its direction is meaningful."""
    benign_nll: float
    attacked_nll: float


class RecognizerLoss:
    """The negative log-likelihood of a crop's clean transcript, after an attack and purification.

    The attack is untargeted L2 PGD through the purifier and the recognizer. Each of its backward passes also yields a
    gradient for the GAN, the first of them on the benign crop.

    Args:
        gan: The network under training.
        recognizers: White-box recognizers, of which each step samples one. They also label the crops.
        clips: Benign 16-bit speech at 16 kHz.
        attack_step_count: The PGD steps on each crop.

    Raises:
        UsageError: A recognizer has no gradients.
    """

    def __init__(
        self, gan: Gan, recognizers: Sequence[Recognizer], clips: Sequence[PcmClip], attack_step_count: int
    ) -> None:
        self._parameters = list(gan.parameters())
        self._device = gan.class_centroids.device
        self._purifier = PURIFIERS.load(gan.name)(device=str(self._device)).with_gan(gan)
        self._recognizers = [(recognizer, require_gradients(recognizer, "train gan")) for recognizer in recognizers]
        self._clips = [clip for clip in clips if len(clip) >= SAMPLE_RATE // 2 and clip.any()]
        self._attack_step_count = attack_step_count

    def compute_gradient(self, rng: np.random.Generator) -> RecognizerGradient | None:
        """Attack one random crop. Return None if the recognizer outputs no text for it."""
        recognizer, differentiable = self._recognizers[rng.integers(len(self._recognizers))]
        crop = _CROP_RMS * sample_crop(self._clips[rng.integers(len(self._clips))], _MAX_CROP_SAMPLES, rng)
        [transcript] = recognizer.transcribe([crop])
        if not transcript.text:
            return None
        compute_loss = differentiable.create_loss(transcript)
        waveform = torch.tensor(crop, device=self._device)
        radius = waveform.norm() * 10 ** (-rng.uniform(*_SNR_RANGE_DB) / 20)

        perturbation = torch.zeros_like(waveform)
        gradient_sums = [torch.zeros_like(parameter) for parameter in self._parameters]
        nlls = []
        for _ in range(1 + self._attack_step_count):
            attacked = (waveform + perturbation).requires_grad_()
            nll = compute_loss(self._purifier.purify_waveform(attacked, rng)[None]).nll[0]
            input_gradient, *gradients = torch.autograd.grad(nll, [attacked, *self._parameters])
            # The norms span orders of magnitude, so a few crops would otherwise dominate.
            norm = torch.nn.utils.get_total_norm(gradients) + _EPSILON
            for gradient_sum, gradient in zip(gradient_sums, gradients, strict=True):
                gradient_sum += gradient / norm
            perturbation = perturbation + _STEP_SIZE * radius * input_gradient / (input_gradient.norm() + _EPSILON)
            perturbation = perturbation * (radius / (perturbation.norm() + _EPSILON)).clamp(max=1)
            nlls.append(nll.item())
        return RecognizerGradient(gradient_sums, nlls[0], nlls[-1])
