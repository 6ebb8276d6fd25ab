"""Detection and restoration by a change of the recognizer's STFT window length."""

from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from earguard.audio import Audio
from earguard.detectors.base import AdaptiveLoss
from earguard.detectors.baselines.second_pass import SecondPassDetector
from earguard.dsp.arrays import Array
from earguard.recognizers.base import LossFunction, Recognizer, Transcript
from earguard.recognizers.capabilities import require_window_scaling, require_windowed_loss
from earguard.text.rates import cer, wer

_REQUIRED_BY = "the window detector"
_MIN_RANDOM_SCALE = 0.5
_MAX_RANDOM_SCALE = 2.0
_SCALE_STEPS_PER_UNIT = 50
"""Random scales are rounded to this grid, which gives integer window lengths and limits the cached filter banks."""


class WindowDetector(SecondPassDetector):
    """A detector whose second pass uses a different analysis window.

    It is the "transcription robustness" classifier and repair of the paper on detecting Carlini and Wagner's attack
    from DeepSpeech's logits and MFCC window. The paper does not specify the FFT size, which here grows with the window.

    Args:
        recognizer: A recognizer that supports window scaling.
        device: Unused.
        scale: The window length relative to the default, or "any" for a log-uniform sample between 0.5 and 2.
        by: The error rate that is the score.
    """

    def __init__(
        self,
        recognizer: Recognizer | None,
        device: str | None = None,
        *,
        scale: Annotated[float, Field(ge=0.25, le=4)] | Literal["any"] = 2.0,
        by: Literal["cer", "wer"] = "cer",
    ) -> None:
        super().__init__(recognizer, {"cer": cer, "wer": wer}[by])
        require_window_scaling(self._recognizer, _REQUIRED_BY)
        self._scale = scale

    def run_second_pass(self, recognizer: Recognizer, clip: Audio, rng: np.random.Generator) -> Transcript:
        return require_window_scaling(recognizer, _REQUIRED_BY).transcribe_with_window(clip, self._sample_scale(rng))

    def create_adaptive_loss(self, target: Transcript, threshold: float) -> AdaptiveLoss:
        windowed_loss = require_windowed_loss(self._recognizer, f"an adaptive attack on {_REQUIRED_BY}")

        @lru_cache(1)
        def get_loss_function(scale: float) -> LossFunction:
            return windowed_loss.create_windowed_loss(target, scale)

        def compute_loss(waveform: Array, logits: Array, rng: np.random.Generator) -> Array:
            loss_function = get_loss_function(self._sample_scale(rng))
            return loss_function(waveform[None]).loss[0]

        return compute_loss

    def _sample_scale(self, rng: np.random.Generator) -> float:
        if self._scale != "any":
            return self._scale
        ratio = float((_MAX_RANDOM_SCALE / _MIN_RANDOM_SCALE) ** rng.random())
        return round(_SCALE_STEPS_PER_UNIT * _MIN_RANDOM_SCALE * ratio) / _SCALE_STEPS_PER_UNIT
