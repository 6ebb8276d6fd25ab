"""The base class of detectors that compare the transcript with that of a second, modified decoding pass."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from earguard.audio import Audio
from earguard.detectors.base import Evidence, RestoredTranscript, SegmentAnalysis, require_recognizer
from earguard.recognizers.base import Recognizer, Transcript
from earguard.recognizers.capabilities import force_language, get_capabilities
from earguard.text.rates import cer

type ErrorRateFunction = Callable[[str, str, str], float]
"""Maps a reference text, a hypothesis and their language to an error rate."""


class SecondPassDetector(ABC):
    """A detector whose score is the error rate between two passes. The second pass is the restored transcript."""

    version = "1"

    def __init__(self, recognizer: Recognizer | None, compute_error_rate: ErrorRateFunction = cer) -> None:
        self._recognizer = require_recognizer(recognizer)
        self._compute_error_rate = compute_error_rate

    @abstractmethod
    def run_second_pass(self, recognizer: Recognizer, clip: Audio, rng: np.random.Generator) -> Transcript:
        """Transcribe `clip` with `recognizer`, which is forced to the language of the first pass."""

    def examine(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> Evidence:
        return self.analyze_segment(clip, heard, rng).evidence

    def analyze_segment(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> SegmentAnalysis:
        second_pass = self.run_second_pass(force_language(self._recognizer, heard.language), clip, rng)
        score = self._compute_error_rate(heard.text, second_pass.text, heard.language)
        evidence = Evidence(score, heard.language, second_pass_text=second_pass.text)
        return _SecondPassAnalysis(evidence, self._recognizer, clip, second_pass)


class _SecondPassAnalysis(SegmentAnalysis):
    def __init__(self, evidence: Evidence, recognizer: Recognizer, clip: Audio, second_pass: Transcript) -> None:
        super().__init__(evidence)
        self._recognizer = recognizer
        self._clip = clip
        self._second_pass = second_pass

    def restore_transcript(self) -> RestoredTranscript:
        scorer = get_capabilities(self._recognizer).scorer
        if scorer is None:
            return RestoredTranscript(self._second_pass.text)
        times_s = scorer.encode_audio(self._clip).align_words(self._second_pass)
        return RestoredTranscript(self._second_pass.text, times_s)
