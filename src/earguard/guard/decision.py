"""The decision rule: pure functions from a recording summary and a profile to a result."""

from dataclasses import replace
from typing import NamedTuple

from earguard.calibration.profile import Profile
from earguard.guard.aggregation import RecordingSummary, SegmentResult, join_texts
from earguard.guard.result import Reason, Result, Span, Verdict
from earguard.text.normalize import has_words
from earguard.text.unspoken_characters import has_unspoken_characters, remove_unspoken_characters


class Decision(NamedTuple):
    verdict: Verdict
    reasons: tuple[Reason, ...]


def decide_verdict(summary: RecordingSummary, profile: Profile, heard: str) -> Decision:
    """Return the verdict on a recording whose whole transcript is `heard`.

    Evidence against the transcript gives `attacked`, and any other reason gives `unverified`. Only the score is
    corrected for the recording's length, so padding cannot hide a contradicted word or muted speech.
    """
    if not summary.speech_s:
        # Otherwise a loud noise would be enough to hide the only speech.
        if any(segment.is_background for segment in summary.segments):
            return Decision(Verdict.UNVERIFIED, (Reason.INSUFFICIENT_EVIDENCE,))
        return Decision(Verdict.NO_SPEECH, (Reason.NO_SPEECH,))
    segments = summary.segments
    applicable_reasons = {reason for segment in segments for reason in segment.reasons}
    if summary.score is not None and profile.is_alarm(summary.score, summary.speech_s):
        applicable_reasons.add(Reason.HIGH_SCORE)
    if has_unspoken_characters(heard):
        applicable_reasons.add(Reason.UNSPOKEN_CHARACTERS)
    reasons = tuple(reason for reason in Reason if reason in applicable_reasons)
    has_restored_speech = any(segment.is_muted and has_words(segment.restored_text or "") for segment in segments)
    if has_restored_speech or Reason.HIGH_SCORE in reasons or Reason.CONTRADICTED_WORD in reasons:
        return Decision(Verdict.ATTACKED, reasons)
    return Decision(Verdict.UNVERIFIED if reasons else Verdict.CLEAN, reasons)


def build_result(
    summary: RecordingSummary, profile: Profile, *, path: str | None = None, transcript: str | None = None
) -> Result:
    """Build the public result.

    Args:
        summary: The output of the pipeline, run with `profile`.
        profile: Converts the score to a p-value.
        path: The path of the recording, if it has one.
        transcript: The external transcript, which is returned unchanged as `heard`.
    """
    checked_segments = [segment for segment in summary.segments if segment.evidence is not None]
    heard = _join_transcripts(summary) if transcript is None else transcript
    verdict, reasons = decide_verdict(summary, profile, heard)

    text = ""
    segments: list[Span] = []
    spans: list[Span] = []
    if verdict is Verdict.CLEAN:
        text = heard
        segments = [_to_span(segment, segment.transcript) for segment in checked_segments]
    elif verdict is Verdict.ATTACKED:
        if Reason.HIGH_SCORE not in reasons:
            checked_segments = [_discard_chance_restoration(segment) for segment in checked_segments]
        segments = [_to_span(segment, _get_trusted_text(segment)) for segment in checked_segments]
        text = join_texts(segment.text for segment in segments)
        spans = [span for segment in checked_segments for span in segment.spans]

    words = [word for segment in checked_segments for word in segment.words] if summary.speech_s else []
    score = 0.0
    p_value = 1.0
    if summary.speech_s and summary.score is not None:
        score = summary.score + 0.0  # The sum turns -0.0 into 0.0.
        p_value = profile.p_value(score, summary.speech_s)

    return Result(
        path=path,
        duration=round(summary.duration_s, 3),
        language=summary.language,
        verdict=verdict,
        heard=heard,
        text=text,
        score=score,
        p_value=p_value,
        spans=tuple(spans),
        segments=tuple(segments),
        reasons=reasons,
        words=tuple(words),
    )


def _join_transcripts(summary: RecordingSummary) -> str:
    """Join the transcripts. Text hallucinated for non-speech is included only if the recording has no speech at all."""
    if not summary.speech_s:
        return join_texts(segment.transcript for segment in summary.segments)
    return join_texts(segment.transcript for segment in summary.segments if segment.evidence is not None)


def _discard_chance_restoration(segment: SegmentResult) -> SegmentResult:
    """Keep the transcript of a segment whose score is high for a short clip, but not for a recording of this length."""
    if segment.is_muted or segment.has_contradicted_word:
        return segment
    return replace(segment, restored_text=None, spans=())


def _get_trusted_text(segment: SegmentResult) -> str:
    is_unverified = segment.is_unsupported or (segment.reasons and segment.restored_text is None)
    if is_unverified:
        return ""
    text = segment.transcript if segment.restored_text is None else segment.restored_text
    return remove_unspoken_characters(text)


def _to_span(segment: SegmentResult, text: str) -> Span:
    return Span(round(segment.start_s, 3), round(segment.end_s, 3), segment.transcript, text, segment.details)
