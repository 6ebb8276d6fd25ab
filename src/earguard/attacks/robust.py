"""Qin et al.'s over-the-air attack."""

import numpy as np

from earguard.attacks.over_the_air import Channel, OverTheAirAttack, UniformRirChannel


class Robust(OverTheAirAttack):
    """An attack that minimizes the expected loss over 1,000 simulated room impulse responses (RIRs).

    Based on "Imperceptible, Robust, and Targeted Adversarial Examples for Automatic Speech Recognition" (2019). The
    paper samples one RIR per step, and shrinks and then relaxes a bound on the peak amplitude. This implementation
    samples four, within a bound on the power.
    """

    def create_channel(self, rng: np.random.Generator) -> Channel:
        return UniformRirChannel(self.impulse_responses, rng)
