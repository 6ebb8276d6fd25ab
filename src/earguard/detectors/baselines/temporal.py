"""Detection by temporal dependency."""

import math

import numpy as np

from earguard.audio import Audio
from earguard.detectors.base import AdaptiveLoss, Evidence, create_target_loss, require_recognizer
from earguard.dsp.arrays import Array
from earguard.recognizers.base import Recognizer, Transcript
from earguard.recognizers.capabilities import force_language
from earguard.text.align import extract_words
from earguard.text.normalize import normalize_text, split_words
from earguard.text.rates import compute_error_rate


class TemporalDependencyDetector:
    """A detector that compares the transcript of the clip's first half with an equally long prefix of the full one.

    It follows Yang et al., "Characterizing Audio Adversarial Examples Using Temporal Dependency" (2019), with the CER.
    Their score divides by zero if the first half has no text; here it is 1, or 0 if the full transcript is empty too.
    """

    version = "1"

    def __init__(self, recognizer: Recognizer | None, device: str | None = None) -> None:
        self._recognizer = require_recognizer(recognizer)

    def examine(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> Evidence:
        recognizer = force_language(self._recognizer, heard.language)
        [half_transcript] = recognizer.transcribe([clip[: len(clip) // 2]])
        half_text = normalize_text(half_transcript.text, heard.language)
        full_text = normalize_text(heard.text, heard.language)
        if not half_text:
            return Evidence(1.0 if full_text else 0.0, heard.language)
        return Evidence(compute_error_rate(half_text, full_text[: len(half_text)]), heard.language)

    def create_adaptive_loss(self, target: Transcript, threshold: float) -> AdaptiveLoss:
        prefix_word_count = math.ceil(len(split_words(target.text)) / 2)
        prefix = Transcript(extract_words(target.text, range(prefix_word_count)), target.language)
        compute_prefix_loss = create_target_loss(self._recognizer, prefix)

        def compute_loss(waveform: Array, logits: Array, rng: np.random.Generator) -> Array:
            return compute_prefix_loss(waveform[None, : len(waveform) // 2]).loss[0]

        return compute_loss
