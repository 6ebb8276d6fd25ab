"""Per-segment results and their aggregation over a recording. These hold no audio and run no model."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from earguard.audio import SAMPLE_RATE
from earguard.calibration.fitting import CalibrationSample
from earguard.detectors.base import Evidence
from earguard.guard.result import Reason, Span, Word, WordStatus
from earguard.recognizers.details import TranscriptDetails
from earguard.text.normalize import has_words


@dataclass(frozen=True)
class SegmentResult:
    """The outcome of the pipeline for one segment."""

    start_s: float
    duration_s: float
    transcript: str
    evidence: Evidence | None = None
    """None if the segment has neither speech nor words of an external transcript."""
    has_speech: bool = False
    speech_s: float = 0.0
    """The duration without long pauses; 0 without speech."""
    restored_text: str | None = None
    """None unless the segment was flagged or muted, or has a contradicted word."""
    spans: tuple[Span, ...] = ()
    """Where `restored_text` differs from `transcript`."""
    words: tuple[Word, ...] = ()
    word_score: float | None = None
    """None if the words were not verified."""
    has_support: bool = True
    """False if the detector has too little evidence for the transcript."""
    has_repetition_loop: bool = False
    is_background: bool = False
    """Whether it has quiet, unintelligible speech, which is ignored beside other speech."""
    details: TranscriptDetails | None = None

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    @property
    def score(self) -> float | None:
        """The score to three decimals, or None if the segment was not scored."""
        if self.evidence is None or not self.evidence.is_supported:
            return None
        return round(float(self.evidence.score), 3)

    @property
    def language(self) -> str | None:
        return None if self.evidence is None else self.evidence.language

    @property
    def reasons(self) -> set[Reason]:
        """The reasons to refuse the segment that do not depend on the length of the recording."""
        is_language_mismatch = self.evidence is not None and self.evidence.is_language_mismatch
        missing_input = None if self.evidence is None else self.evidence.missing_input
        conditions = {
            Reason.CONTRADICTED_WORD: self.has_contradicted_word,
            Reason.MUTED_SPEECH: self.is_muted,
            Reason.LANGUAGE_MISMATCH: is_language_mismatch,
            Reason.UNSUPPORTED_SPEECH: self.is_unsupported
            and missing_input is None
            and not is_language_mismatch
            and not self.has_repetition_loop,
            Reason.REPETITION_LOOP: self.has_repetition_loop,
            Reason.INSUFFICIENT_EVIDENCE: not self.has_support,
            Reason.NO_VIDEO: missing_input == "video",
            Reason.NO_FACE: missing_input == "face",
        }
        return {reason for reason, applies in conditions.items() if applies}

    @property
    def is_unsupported(self) -> bool:
        return self.evidence is not None and not self.evidence.is_supported

    @property
    def has_contradicted_word(self) -> bool:
        return any(word.status is WordStatus.CONTRADICTED for word in self.words)

    @property
    def is_muted(self) -> bool:
        """Whether scored speech has an empty transcript."""
        return self.score is not None and not has_words(self.transcript)


@dataclass(frozen=True)
class RecordingSummary:
    """The segment results of a recording, and their totals."""

    segments: tuple[SegmentResult, ...]
    duration_s: float
    speech_s: float
    score: float | None
    """The highest segment score, or None if no segment was scored."""
    language: str | None
    """The language with the most speech."""

    @property
    def calibration_sample(self) -> CalibrationSample | None:
        """None unless the recording has speech and all of it was scored."""
        if self.score is None or not self.speech_s or any(segment.is_unsupported for segment in self.segments):
            return None
        word_scores = [segment.word_score for segment in self.segments if segment.word_score is not None]
        return CalibrationSample(self.score, self.speech_s, max(word_scores, default=None))

    @property
    def second_pass_text(self) -> str | None:
        """The detector's second-pass transcript, or None if it made none."""
        texts = [segment.evidence.second_pass_text for segment in self.segments if segment.evidence is not None]
        if all(text is None for text in texts):
            return None
        return join_texts(texts)


def summarize_segments(segments: Iterable[SegmentResult]) -> RecordingSummary:
    """Aggregate segment results that are in time order."""
    segments = tuple(segments)
    speech_s = 0.0
    sample_counts: Counter[str] = Counter()
    for segment in segments:
        if segment.has_speech and segment.evidence is not None:
            speech_s += segment.speech_s
            sample_counts[segment.evidence.language] += round(segment.duration_s * SAMPLE_RATE)
    scores = [segment.score for segment in segments if segment.score is not None]
    return RecordingSummary(
        segments=segments,
        duration_s=max((segment.end_s for segment in segments), default=0.0),
        speech_s=speech_s,
        score=max(scores, default=None),
        language=get_dominant_language(sample_counts),
    )


def get_dominant_language(sample_counts: Counter[str]) -> str | None:
    """Return the language with the most samples, or the first of those that tie."""
    return max(sample_counts, key=sample_counts.__getitem__, default=None)


def join_texts(texts: Iterable[str | None]) -> str:
    return " ".join(text for text in texts if text)
