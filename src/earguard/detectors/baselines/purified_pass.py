"""The detector that measures how much a purifier changes the transcript."""

import numpy as np

from earguard.audio import Audio
from earguard.detectors.base import AdaptiveLoss, create_target_loss, get_version
from earguard.detectors.baselines.second_pass import ErrorRateFunction, SecondPassDetector
from earguard.dsp.arrays import Array
from earguard.purifiers.base import Purifier, apply_purifier, apply_purifier_with_gradient
from earguard.recognizers.base import Recognizer, Transcript
from earguard.text.rates import cer


class InputTransformationDetector(SecondPassDetector):
    """A detector whose second pass transcribes the output of a purifier. Its version includes the purifier's."""

    def __init__(
        self, recognizer: Recognizer | None, purifier: Purifier, compute_error_rate: ErrorRateFunction = cer
    ) -> None:
        super().__init__(recognizer, compute_error_rate)
        self.purifier = purifier
        self.version = f"{self.version}.{get_version(purifier)}"

    def run_second_pass(self, recognizer: Recognizer, clip: Audio, rng: np.random.Generator) -> Transcript:
        return recognizer.transcribe([apply_purifier(self.purifier, clip, rng)])[0]

    def create_adaptive_loss(self, target: Transcript, threshold: float) -> AdaptiveLoss:
        compute_target_loss = create_target_loss(self._recognizer, target)

        def compute_loss(waveform: Array, logits: Array, rng: np.random.Generator) -> Array:
            purified = apply_purifier_with_gradient(self.purifier, waveform, rng)
            return compute_target_loss(purified[None]).loss[0]

        return compute_loss
