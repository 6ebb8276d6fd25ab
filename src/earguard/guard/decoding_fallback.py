"""Alternative decodings of a segment on which the recognizer has failed by itself.

Whisper occasionally detects the wrong language, enters a repetition loop, omits an utterance, or misreads a tightly
trimmed word. No other wrong transcript gets a fallback, so that an attack is still reported if it would not survive a
second decoding. The pipeline accepts a fallback only if it passes the check.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from earguard.audio import SAMPLE_RATE
from earguard.audio.segments import Segment
from earguard.audio.silence_detection import find_quietest_pause
from earguard.guard.coverage import CoveragePart
from earguard.guard.fallback_languages import FallbackLanguages
from earguard.guard.segment_check import CheckedSegment, TranscribedSegment
from earguard.recognizers.base import Recognizer, Transcript
from earguard.recognizers.capabilities import force_language
from earguard.text.compression import has_repetition_loop
from earguard.text.critical_words import is_critical_change
from earguard.text.normalize import has_words, normalize_text
from earguard.text.spoken_form import to_spoken_text

_MAX_LOOP_SPLIT_DEPTH = 3
_MIN_OMITTED_WORDS = 3
_MAX_TRIMMED_WORD_S = 1.2
_PADDING_SAMPLES = SAMPLE_RATE // 2

type Decoding = list[TranscribedSegment]
"""The parts of one segment, each with its transcript."""


def iter_fallback_decodings(
    recognizer: Recognizer, original: CheckedSegment, parts: Sequence[CoveragePart], languages: FallbackLanguages
) -> Iterator[Decoding]:
    """Yield the decodings that explain `original` as a failure of the recognizer.

    Args:
        recognizer: The protected recognizer.
        original: A segment that is not accepted, or whose transcript omits an utterance.
        parts: Its utterances. It may be empty.
        languages: Selects the language of each decoding.
    """
    segment = original.segment
    text = original.transcript.text
    if not has_words(text):
        return
    if _is_omission(original, parts):
        yield [_transcribe_segment(recognizer, part.segment, part.hypothesis.language) for part in parts]
    if original.is_accepted:
        return

    if recognizer.language is None:
        for language in languages.list_alternative_languages():
            yield [_transcribe_segment(recognizer, segment, language)]

    def transcribe_part(part: Segment) -> TranscribedSegment:
        return _transcribe_segment(recognizer, part, recognizer.language or languages.get_most_probable_language())

    if has_repetition_loop(text):
        yield _split_until_loop_free(transcribe_part, segment, _MAX_LOOP_SPLIT_DEPTH)
    elif segment.duration_s <= _MAX_TRIMMED_WORD_S:
        if not is_critical_change(to_spoken_text(text).words, ()):
            padded_segment = replace(segment, samples=np.pad(segment.samples, _PADDING_SAMPLES))
            padded_transcript = transcribe_part(padded_segment).transcript
            # The engine's own times would refer to the padded audio.
            yield [TranscribedSegment(segment, replace(padded_transcript, details=None))]
    elif not parts and (split_index := find_quietest_pause(segment.samples)):
        halves = [transcribe_part(half) for half in segment.split_at([split_index])]
        texts = [normalize_text(half.transcript.text) for half in halves]
        if normalize_text(text) in texts and all(len(half_text.split()) >= _MIN_OMITTED_WORDS for half_text in texts):
            yield halves


def _is_omission(original: CheckedSegment, parts: Sequence[CoveragePart]) -> bool:
    """Return whether the transcript covers some parts, and has no replacement for the others of the same language."""
    if not any(part.is_covered for part in parts) or len(parts) < 2:
        return False
    if len({part.hypothesis.language for part in parts}) > 1:
        return True
    covered_length = sum(_count_letters(part.hypothesis) for part in parts if part.is_covered)
    omitted_length = sum(_count_letters(part.hypothesis) for part in parts if not part.is_covered)
    return _count_letters(original.transcript) < covered_length + omitted_length / 2


def _count_letters(transcript: Transcript) -> int:
    return sum(map(len, to_spoken_text(transcript.text, language=transcript.language).words))


def _split_until_loop_free(
    transcribe_part: Callable[[Segment], TranscribedSegment], segment: Segment, max_depth: int
) -> Decoding:
    """Decode both sides of the quietest pause, and split again any side that still loops."""
    split_index = find_quietest_pause(segment.samples)
    decoding = []
    for half in segment.split_at([split_index]) if split_index else []:
        transcribed = transcribe_part(half)
        if max_depth > 1 and has_repetition_loop(transcribed.transcript.text):
            decoding += _split_until_loop_free(transcribe_part, half, max_depth - 1) or [transcribed]
        else:
            decoding.append(transcribed)
    return decoding


def _transcribe_segment(recognizer: Recognizer, segment: Segment, language: str) -> TranscribedSegment:
    if recognizer.language is None:
        recognizer = force_language(recognizer, language)
    [transcript] = recognizer.transcribe([segment.samples])
    return TranscribedSegment(segment, transcript)
