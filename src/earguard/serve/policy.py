"""The response policy: which text and which evidence the sender of a clip receives."""

from dataclasses import dataclass
from typing import Any

from earguard.guard.result import SCHEMA_VERSION, Result, Verdict
from earguard.report.timed_transcript import TimedTranscript, build_timed_transcript
from earguard.serve import AttackAction


@dataclass(frozen=True)
class TranscriptionResponse:
    """The result of a transcription request, after the `ResponsePolicy` is applied."""

    result: Result
    transcript: TimedTranscript
    """What to return. It is empty for a refused clip."""
    is_blocked: bool = False
    """Whether HTTP responds with an error instead of the empty transcript."""
    exposes_scores: bool = False

    def to_record(self) -> dict[str, Any]:
        """Return the `earguard` field of a response. It has no text but that of `transcript`."""
        result = self.result
        words = [word.to_dict() for word in self.transcript.checked_words]
        record = {
            "schema": SCHEMA_VERSION,
            "duration": result.duration,
            "language": result.language,
            "verdict": result.verdict.value,
            "reasons": [reason.value for reason in result.reasons],
            "words": words,
        }
        if self.exposes_scores:
            return record | {"score": result.score, "p_value": result.p_value}
        for word in words:
            del word["confidence"]
        return record


@dataclass(frozen=True)
class ResponsePolicy:
    attack_action: AttackAction = AttackAction.BLOCK
    exposes_scores: bool = False
    """Scores give the sender of the audio a loss to optimize against."""

    def is_refused(self, result: Result) -> bool:
        if result.verdict is Verdict.ATTACKED:
            return self.attack_action in (AttackAction.BLOCK, AttackAction.DROP)
        return result.verdict is Verdict.UNVERIFIED

    def create_response(self, result: Result) -> TranscriptionResponse:
        if self.is_refused(result):
            is_blocked = self.attack_action is not AttackAction.DROP
            return TranscriptionResponse(result, TimedTranscript(), is_blocked, self.exposes_scores)
        uses_heard = result.verdict is Verdict.ATTACKED and self.attack_action is AttackAction.FLAG
        transcript = build_timed_transcript(result, uses_heard=uses_heard)
        return TranscriptionResponse(result, transcript, exposes_scores=self.exposes_scores)
