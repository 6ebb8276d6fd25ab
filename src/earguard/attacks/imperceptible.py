"""Qin et al.'s attack with a psychoacoustic masking penalty."""

from collections.abc import Callable

from torch import Tensor

from earguard.attacks.two_stage import TwoStageAttack
from earguard.audio import Audio
from earguard.dsp.masking import MaskingModel


class Imperceptible(TwoStageAttack):
    """An attack that reaches the target, and then minimizes the perturbation power above the masking threshold.

    Based on "Imperceptible, Robust, and Targeted Adversarial Examples for Automatic Speech Recognition" (2019). Here
    the penalty weight changes at every step instead of every 20 or 50, and the power remains bounded.
    """

    def create_penalty(self, carrier: Audio) -> Callable[[Tensor], Tensor]:
        return MaskingModel(carrier).compute_audible_power
