"""The result of a check, and its JSON form."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from earguard.recognizers.details import TranscriptDetails

SCHEMA_VERSION = 1


class Verdict(StrEnum):
    """The outcome of a check."""

    CLEAN = "clean"
    """The audio supports the transcript, and has no speech that it omits."""
    ATTACKED = "attacked"
    """The transcript does not match the audio, or speech was muted."""
    NO_SPEECH = "no_speech"
    UNVERIFIED = "unverified"
    """The recording has speech that the detector could not verify."""


class Reason(StrEnum):
    """A cause of a verdict other than `clean`."""

    NO_SPEECH = "no_speech"
    HIGH_SCORE = "high_score"
    """The anomaly score is above the profile's threshold."""
    CONTRADICTED_WORD = "contradicted_word"
    MUTED_SPEECH = "muted_speech"
    """A segment has speech and an empty transcript."""
    UNSUPPORTED_SPEECH = "unsupported_speech"
    """The detector cannot score a segment, for example because of its language."""
    LANGUAGE_MISMATCH = "language_mismatch"
    """The speech is in `Result.language`, and the transcript is in another language."""
    INSUFFICIENT_EVIDENCE = "insufficient_evidence"
    """No independent model decodes anything similar to the transcript, as under loud noise."""
    REPETITION_LOOP = "repetition_loop"
    """The transcript repeats a phrase that the audio does not support, and decoding again did not repair it."""
    UNSPOKEN_CHARACTERS = "unspoken_characters"
    """The transcript has control characters, invisible characters or symbols that no audio can verify."""
    NO_VIDEO = "no_video"
    """The detector requires video, and a segment with speech has too little."""
    NO_FACE = "no_face"
    """The detector requires a face, and found none in too much of a segment with speech."""


class WordStatus(StrEnum):
    VERIFIED = "verified"
    UNCERTAIN = "uncertain"
    CONTRADICTED = "contradicted"


@dataclass(frozen=True)
class Word:
    """One word of `Result.heard`, with the evidence for it."""

    text: str
    """Verbatim, with its punctuation."""
    start: float
    """Seconds from the start of the recording."""
    end: float
    channel: int | None
    """The zero-based source channel, or None for mono audio or a downmix."""
    confidence: float | None
    """The estimated probability that the word is correct, or None if the detector gives none."""
    status: WordStatus

    def to_dict(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "start": self.start,
            "end": self.end,
            "channel": self.channel,
            "confidence": self.confidence,
            "status": self.status.value,
        }


@dataclass(frozen=True)
class Span:
    """An interval of a recording, with its text."""

    start: float
    """Seconds from the start of the recording."""
    end: float
    heard: str
    """The recognizer's transcript of the interval."""
    text: str
    """The text to use for the interval."""
    details: TranscriptDetails | None = field(default=None, compare=False, repr=False)
    """In `Result.segments`, the recognizer's own report on `heard`. Its times are relative to `start`."""

    def to_dict(self) -> dict[str, Any]:
        return {"start": self.start, "end": self.end, "heard": self.heard, "text": self.text}


@dataclass(frozen=True)
class Result:
    """The verdict on one recording, and the text to use."""

    path: str | None
    """The path as it was passed, or None for any other source."""
    duration: float
    """In seconds."""
    language: str | None
    """The language in which most of the speech was scored; None without speech."""
    verdict: Verdict
    heard: str
    """The protected recognizer's transcript, or the external transcript."""
    text: str
    """The text to use: `heard` if clean, the restored transcript if attacked, and otherwise empty."""
    score: float
    """The highest anomaly score of any segment."""
    p_value: float
    """The fraction of benign recordings with this much speech that score at least as high."""
    spans: tuple[Span, ...]
    """The flagged intervals. Empty unless the verdict is `attacked`."""
    segments: tuple[Span, ...] = field(default=(), compare=False, repr=False)
    """`heard` and `text` for each checked segment. Empty unless the verdict is `clean` or `attacked`."""
    reasons: tuple[Reason, ...] = ()
    """Empty if and only if the verdict is `clean`."""
    words: tuple[Word, ...] = field(default=(), repr=False)
    """The words of `heard`. Empty if the verdict is `no_speech`."""

    def to_dict(self) -> dict[str, Any]:
        """Return the record that `earguard check --json` prints."""
        return {
            "schema": SCHEMA_VERSION,
            "path": self.path,
            "duration": self.duration,
            "language": self.language,
            "verdict": self.verdict.value,
            "heard": self.heard,
            "text": self.text,
            "score": self.score,
            "p_value": self.p_value,
            "spans": [span.to_dict() for span in self.spans],
            "reasons": [reason.value for reason in self.reasons],
            "words": [word.to_dict() for word in self.words],
        }
