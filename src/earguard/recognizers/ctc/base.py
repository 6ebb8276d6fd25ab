"""The capabilities that every CTC recognizer derives from its frame logits and its tokenizer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from earguard.audio import SAMPLE_RATE, Audio
from earguard.dsp.arrays import Array, to_numpy
from earguard.dsp.softmax import compute_log_softmax
from earguard.optional_dependencies import report_missing_pytorch
from earguard.recognizers.base import LossFunction, ModelFamily, Transcript
from earguard.recognizers.ctc.scoring import CtcEmissions
from earguard.recognizers.ctc.tokenizer import CtcTokenizer
from earguard.recognizers.details import TranscriptDetails


class CtcRecognizer(ABC):
    """A base class whose `compute_*` methods map (clips, samples) waveforms to (clips, frames, vocabulary) logits.

    They accept a NumPy array for inference, and a tensor for gradients.
    """

    family: ModelFamily = "ctc"
    tokenizer: CtcTokenizer

    @abstractmethod
    def compute_logits(self, waveforms: Array) -> Array:
        """Compute the logits, with the exact gradient."""

    @abstractmethod
    def compute_windowed_logits(self, waveforms: Array, scale: float) -> Array:
        """Compute the logits with an analysis window of `scale` times the default length."""

    def compute_surrogate_gradient_logits(self, waveforms: Array) -> Array:
        """Compute the same logits as `compute_logits`. The gradient may be a surrogate that suits larger steps."""
        return self.compute_logits(waveforms)

    def compute_approximate_logits(self, waveforms: Array) -> Array:
        """Compute logits for scoring, which may use reduced precision."""
        return self.compute_logits(waveforms)

    def decode_logits(self, logits: Array) -> list[Transcript]:
        """Decode a batch of logits greedily."""
        transcripts = []
        for clip_logits in to_numpy(logits):
            text = self.tokenizer.decode_frames(clip_logits.argmax(1).tolist())
            details = _compute_details(clip_logits, self.tokenizer.blank_id)
            transcripts.append(Transcript(text, self.tokenizer.language, logits=clip_logits, details=details))
        return transcripts

    def transcribe_with_window(self, clip: Audio, scale: float) -> Transcript:
        logits = self.compute_windowed_logits(clip[None], scale)
        return self.decode_logits(logits)[0]

    def encode_audio(self, clip: Audio) -> CtcEmissions:
        logits = to_numpy(self.compute_approximate_logits(clip[None]))[0]
        return CtcEmissions(self.tokenizer, compute_log_softmax(logits), len(clip) / SAMPLE_RATE)

    def format_text(self, text: str) -> str:
        return self.tokenizer.format_text(text)

    def create_loss(self, target: Transcript, *, smooth: bool = False) -> LossFunction:
        compute_logits = self.compute_surrogate_gradient_logits if smooth else self.compute_logits
        return self._create_ctc_loss(compute_logits, target)

    def create_windowed_loss(self, target: Transcript, scale: float) -> LossFunction:
        return self._create_ctc_loss(partial(self.compute_windowed_logits, scale=scale), target)

    @report_missing_pytorch()
    def _create_ctc_loss(self, compute_logits: Callable[[Array], Array], target: Transcript) -> LossFunction:
        from earguard.recognizers.ctc.loss import CtcLoss

        return CtcLoss(compute_logits, self.tokenizer, target.text)


def _compute_details(logits: NDArray[np.float32], blank_id: int) -> TranscriptDetails:
    """Return the mean log-probability of the best path's non-blank frames, and the probability of the empty text."""
    log_probabilities = compute_log_softmax(logits)
    best_log_probabilities = log_probabilities.max(1)
    is_label = logits.argmax(1) != blank_id
    scored_log_probabilities = best_log_probabilities[is_label] if is_label.any() else best_log_probabilities
    return TranscriptDetails(
        avg_logprob=float(scored_log_probabilities.mean()),
        no_speech_prob=float(np.exp(log_probabilities[:, blank_id].sum())),
    )
