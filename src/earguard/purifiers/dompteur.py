"""Purification by psychoacoustic filtering."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from torch import Tensor

from earguard.dsp.filters import apply_bandpass
from earguard.dsp.masking import MaskingModel
from earguard.dsp.spectral import compute_istft, compute_stft
from earguard.purifiers.base import DifferentiablePurifier

_FFT_SIZE = 512
_SPEECH_BAND_HZ = (200, 7000)


@dataclass(frozen=True, kw_only=True)
class Dompteur(DifferentiablePurifier):
    """Removes the time-frequency bins that are inaudible or outside the speech band.

    It follows Eisenhofer et al., "Dompteur: Taming Audio Adversarial Examples" (2021), who also retrain the recognizer
    on filtered audio and use twice the hop length. The masking threshold is that of the `imperceptible` attack.
    """

    margin_db: Annotated[float, Field(ge=-60, le=60)] = 0
    """A bin is kept if it exceeds the masking threshold by this much."""

    def transform_waveform(self, waveform: Tensor, rng: np.random.Generator) -> Tensor:
        is_audible = MaskingModel(waveform.detach().numpy(), _FFT_SIZE).find_audible_bins(self.margin_db)
        masked = compute_istft(compute_stft(waveform, _FFT_SIZE) * is_audible, len(waveform))
        return apply_bandpass(masked, *_SPEECH_BAND_HZ)
