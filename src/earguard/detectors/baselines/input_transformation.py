"""Published detectors that measure how much an input transformation changes the transcript."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from earguard.audio.silence_detection import FRAME_SAMPLES, compute_frame_power
from earguard.detectors.baselines.purified_pass import InputTransformationDetector
from earguard.purifiers.base import DifferentiablePurifier
from earguard.purifiers.filters import LowPass, Quantize
from earguard.purifiers.lpc import Lpc
from earguard.purifiers.mel import MelInversion
from earguard.recognizers.base import Recognizer
from earguard.text.rates import compute_bounded_cer

_SILENCE_POWER_RATIO = 10 ** (-25 / 10)
"""A frame is silent below this fraction of the maximum frame power."""


class Decoy(InputTransformationDetector):
    """Kwon et al., "Acoustic-decoy" (2020): the CER after a low-pass filter, 8-bit quantization or silence removal."""

    def __init__(
        self,
        recognizer: Recognizer | None,
        device: str | None = None,
        *,
        by: Literal["low-pass", "8-bit", "silence"] = "low-pass",
    ) -> None:
        purifiers = {"low-pass": LowPass(), "8-bit": Quantize(), "silence": _SilenceRemover()}
        super().__init__(recognizer, purifiers[by])


class WaveGuard(InputTransformationDetector):
    """Hussain et al., "WaveGuard" (2021): the CER, relative to the longer text, after mel inversion or LPC.

    `Decoy` covers the paper's simpler transformations, such as filtering and quantization.
    """

    def __init__(
        self, recognizer: Recognizer | None, device: str | None = None, *, by: Literal["mel", "lpc"] = "mel"
    ) -> None:
        purifiers = {"mel": MelInversion(), "lpc": Lpc()}
        super().__init__(recognizer, purifiers[by], compute_bounded_cer)


class _SilenceRemover(DifferentiablePurifier):
    """A transformation that drops silent frames. It shortens the clip, so it is not a registered purifier."""

    def transform_waveform(self, waveform: Tensor, rng: np.random.Generator) -> Tensor:
        frame_power = compute_frame_power(waveform.detach().numpy())
        is_active = frame_power >= _SILENCE_POWER_RATIO * frame_power.max()
        is_near_active_frame = np.convolve(is_active, np.ones(3))[1:-1] > 0
        sample_mask = torch.from_numpy(is_near_active_frame.repeat(FRAME_SAMPLES))
        return waveform[: len(sample_mask)][sample_mask]
