"""What an engine reports about a transcript, in addition to its text. Times are seconds from the start of the clip."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EngineWord:
    word: str
    start: float
    end: float
    probability: float | None = None


@dataclass(frozen=True)
class EngineSegment:
    """A segment of Whisper's output. The field names are those of OpenAI's `verbose_json`."""

    text: str
    start: float
    end: float
    tokens: tuple[int, ...] = ()
    temperature: float | None = None
    avg_logprob: float | None = None
    no_speech_prob: float | None = None
    compression_ratio: float | None = None
    words: tuple[EngineWord, ...] = ()


@dataclass(frozen=True)
class TokenLogprob:
    token: str
    logprob: float


@dataclass(frozen=True)
class TranscriptDetails:
    """The engine's own report on one clip.

    The guard passes it through without verifying it, so its texts must be compared with the verified transcript
    before they are returned. `earguard.report.timed_transcript` does that.
    """

    avg_logprob: float | None = None
    no_speech_prob: float | None = None
    tokens: tuple[int, ...] = ()
    segments: tuple[EngineSegment, ...] = ()
    words: tuple[EngineWord, ...] = ()
    """The words of the whole clip, if the engine does not list them by segment."""
    logprobs: tuple[TokenLogprob, ...] = ()
