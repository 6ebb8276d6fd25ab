"""Conversion of a detector's per-word evidence to the words of a result."""

from earguard.audio.segments import Segment
from earguard.detectors.base import WordEvidence, WordVerification
from earguard.guard.result import Word, WordStatus
from earguard.text.align import find_differences
from earguard.text.normalize import split_words
from earguard.text.unspoken_characters import has_unspoken_characters

MIN_VERIFIED_CONFIDENCE = 0.8


def build_words(
    segment: Segment, transcript: str, verification: WordVerification | None, restored_text: str | None, language: str
) -> tuple[Word, ...]:
    """Return the words of one segment's transcript, in recording time.

    Args:
        segment: The audio.
        transcript: Its text.
        verification: Without it, every word is uncertain, and spans the whole segment.
        restored_text: The restoration, if the segment was flagged. A word that it replaces is never verified.
        language: The language of both texts.
    """
    texts = split_words(transcript)
    replaced_indices: set[int] = set()
    if restored_text is not None:
        for difference in find_differences(texts, split_words(restored_text), language):
            replaced_indices.update(difference.first)

    words = []
    for index, text in enumerate(texts):
        evidence = WordEvidence(0.0, segment.duration_s) if verification is None else verification.words[index]
        is_confident = evidence.confidence is not None and evidence.confidence >= MIN_VERIFIED_CONFIDENCE
        is_uncertain = evidence.is_disputed or index in replaced_indices or has_unspoken_characters(text)
        if evidence.is_contradicted:
            status = WordStatus.CONTRADICTED
        elif is_confident and not is_uncertain:
            status = WordStatus.VERIFIED
        else:
            status = WordStatus.UNCERTAIN
        word = Word(
            text=text,
            start=_to_recording_time(segment, evidence.start_s),
            end=_to_recording_time(segment, evidence.end_s),
            channel=segment.channel,
            confidence=None if evidence.confidence is None else round(evidence.confidence, 3),
            status=status,
        )
        words.append(word)
    return tuple(words)


def _to_recording_time(segment: Segment, time_s: float) -> float:
    return round(segment.start_s + min(max(time_s, 0.0), segment.duration_s), 2)
