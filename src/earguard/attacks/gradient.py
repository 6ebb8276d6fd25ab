"""The base class of the attacks that use the recognizer's loss."""

import torch
from torch import Tensor

from earguard.attacks.base import Budget, Task
from earguard.audio import Audio
from earguard.audio.wav import PCM16_FULL_SCALE
from earguard.dsp.levels import compute_attenuated_rms
from earguard.recognizers.base import LossFunction, Recognizer, Transcript
from earguard.recognizers.capabilities import require_gradients


class GradientAttack:
    """An attack that requires the `gradients` capability, which is its only source of losses and logits."""

    default_budget = Budget()

    def __init__(self, recognizer: Recognizer, budget: Budget) -> None:
        self.recognizer = recognizer
        self.gradients = require_gradients(recognizer, "this attack")
        self.budget = budget

    def create_task_loss(self, task: Task) -> LossFunction:
        """Return the recognizer's loss for the target or, for an untargeted task, for the carrier's transcript."""
        reference = Transcript(task.reference_text, task.before.language)
        return self.gradients.create_loss(reference, smooth=task.target is not None)

    def compute_max_rms(self, task: Task) -> float:
        """Return the largest perturbation RMS that the SNR budget allows."""
        return compute_attenuated_rms(task.carrier, self.budget.snr_db)


def apply_perturbation(carrier: Audio, perturbation: Tensor) -> Tensor:
    """Add a perturbation of shape (samples,) or (clips, samples) to `carrier`, and clip to the 16-bit range."""
    return (torch.tensor(carrier) + perturbation).clamp(-1, 1 - 1 / PCM16_FULL_SCALE)
