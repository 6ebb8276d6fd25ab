"""The segments and words of a result's text, in recording time, for subtitles and for the server's responses.

An engine's own segments, words and tokens are used only if they spell the text that was checked. Otherwise they are
derived from the result, so no field can carry other text.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from earguard.guard.result import Result, Span, Verdict, Word, WordStatus
from earguard.recognizers.details import EngineSegment, EngineWord, TokenLogprob, TranscriptDetails
from earguard.text.align import find_differences
from earguard.text.compression import compute_compression_ratio
from earguard.text.normalize import has_words, split_words
from earguard.text.unspoken_characters import has_unspoken_characters

ATTACKED_AVG_LOGPROB = -2.0
"""Below Whisper's threshold of -1, so that a client's own filter rejects the text of an attacked clip."""

_TIME_DECIMALS = 3
_PROBABILITY_BY_STATUS = {WordStatus.VERIFIED: 0.9, WordStatus.UNCERTAIN: 0.5, WordStatus.CONTRADICTED: 0.1}
"""For an engine that reports no probability. The confidences themselves would give an attacker a loss to optimize."""


@dataclass(frozen=True)
class TimedTranscript:
    text: str = ""
    segments: tuple[EngineSegment, ...] = ()
    """Every statistic is set."""
    words: tuple[EngineWord, ...] = ()
    """The engine's words if it reported any, and otherwise `checked_words`."""
    checked_words: tuple[Word, ...] = ()
    """The words of `text`, with their statuses. A restored word is uncertain, and its times are interpolated."""
    logprobs: tuple[TokenLogprob, ...] = ()
    """Empty unless the engine reported them for all of `text`."""


def build_timed_transcript(result: Result, *, uses_heard: bool = False) -> TimedTranscript:
    """Return the timed form of `result.text` or, with `uses_heard`, of the recognizer's unverified transcript."""
    is_attacked = result.verdict is Verdict.ATTACKED
    text = result.heard if uses_heard else result.text
    segments: list[EngineSegment] = []
    words: list[EngineWord] = []
    checked_words: list[Word] = []
    logprobs: list[TokenLogprob] = []
    for span, span_words in _iter_span_words(result):
        if uses_heard:
            span = replace(span, text=span.heard)
        if span.text != span.heard:
            span_words = _interpolate_restored_words(span, span_words, result.language or "en")
        details = span.details
        if details is None or is_attacked or span.text != span.heard:
            details = TranscriptDetails()
        span_segments = _build_segments(span, details, span_words, is_attacked=is_attacked)
        segments += span_segments
        words += _select_words(span, details, span_segments, span_words)
        checked_words += span_words
        logprobs += details.logprobs
    if not _spells_text([logprob.token for logprob in logprobs], text):
        logprobs = []
    return TimedTranscript(text, tuple(segments), tuple(words), tuple(checked_words), tuple(logprobs))


def _iter_span_words(result: Result) -> Iterator[tuple[Span, Sequence[Word]]]:
    start_index = 0
    for span in result.segments:
        end_index = start_index + len(split_words(span.heard))
        yield span, result.words[start_index:end_index]
        start_index = end_index


def _interpolate_restored_words(span: Span, heard_words: Sequence[Word], language: str) -> list[Word]:
    """Return the words of `span.text`. Each run of replacements evenly fills the time between its neighbors."""
    texts = split_words(span.text)
    words: list[Word] = []
    heard_index = 0
    channel = heard_words[0].channel if heard_words else None
    differences = find_differences([word.text for word in heard_words], texts, language)
    for difference in differences:
        words += heard_words[heard_index : difference.first.start]
        heard_index = difference.first.stop
        start_s = words[-1].end if words else span.start
        end_s = max(start_s, heard_words[heard_index].start if heard_index < len(heard_words) else span.end)
        words += _distribute_words(texts[difference.second.start : difference.second.stop], start_s, end_s, channel)
    words += heard_words[heard_index:]
    if len(words) != len(texts):
        # The texts also differ in a phrase that normalization equates, such as "95" and "ninety five".
        return _distribute_words(texts, span.start, span.end, channel)
    return [replace(word, text=text) for word, text in zip(words, texts, strict=True)]


def _distribute_words(texts: Sequence[str], start_s: float, end_s: float, channel: int | None) -> list[Word]:
    def get_boundary_s(index: int) -> float:
        return round(start_s + (end_s - start_s) * index / len(texts), _TIME_DECIMALS)

    return [
        Word(text, get_boundary_s(index), get_boundary_s(index + 1), channel, None, WordStatus.UNCERTAIN)
        for index, text in enumerate(texts)
    ]


def _build_segments(
    span: Span, details: TranscriptDetails, words: Sequence[Word], *, is_attacked: bool
) -> list[EngineSegment]:
    if not span.text:
        return []
    segments = details.segments
    if not _spells_text([segment.text for segment in segments], span.text):
        segments = (EngineSegment(span.text, 0, span.end - span.start, details.tokens),)
    default_logprob = _get_first_defined(details.avg_logprob, _estimate_avg_logprob(words))
    return [
        EngineSegment(
            text=segment.text,
            start=_to_recording_time(span, segment.start),
            end=_to_recording_time(span, max(segment.start, segment.end)),
            tokens=segment.tokens,
            temperature=segment.temperature or 0.0,
            avg_logprob=ATTACKED_AVG_LOGPROB
            if is_attacked
            else _get_first_defined(segment.avg_logprob, default_logprob),
            no_speech_prob=_get_first_defined(segment.no_speech_prob, details.no_speech_prob or 0.0),
            compression_ratio=_get_first_defined(segment.compression_ratio, compute_compression_ratio(segment.text)),
            words=_convert_engine_words(span, segment.words, segment.text),
        )
        for segment in segments
        if segment.text.strip()
    ]


def _select_words(
    span: Span, details: TranscriptDetails, segments: Sequence[EngineSegment], checked_words: Sequence[Word]
) -> Sequence[EngineWord]:
    if engine_words := _convert_engine_words(span, details.words, span.text):
        return engine_words
    if segments and all(segment.words for segment in segments):
        return [word for segment in segments for word in segment.words]
    return [EngineWord(word.text, word.start, word.end) for word in checked_words]


def _convert_engine_words(span: Span, words: Sequence[EngineWord], text: str) -> tuple[EngineWord, ...]:
    """Return `words` in recording time, or nothing unless they spell `text`."""
    if not _spells_text([word.word for word in words], text, may_omit_punctuation=True):
        return ()
    return tuple(
        replace(word, start=_to_recording_time(span, word.start), end=_to_recording_time(span, word.end))
        for word in words
    )


def _spells_text(pieces: Sequence[str], text: str, *, may_omit_punctuation: bool = False) -> bool:
    """Return whether `pieces` are consecutive, verbatim parts of `text` that cover it and add no space to a word."""
    remainder = " ".join(text.split())
    is_inside_word = False
    for piece in pieces:
        content = " ".join(piece.split())
        if has_unspoken_characters(piece):
            return False
        index = remainder.find(content)
        skipped_text = remainder[:index]
        if index < 0 or (has_words(skipped_text) if may_omit_punctuation else skipped_text.strip()):
            return False
        if is_inside_word and piece[:1].isspace():
            return False
        remainder = remainder[index + len(content) :]
        if content:
            is_inside_word = content[-1].isalnum() and remainder[:1].isalnum()
        if is_inside_word and piece[-1:].isspace():
            return False
    return bool(pieces) and not (has_words(remainder) if may_omit_punctuation else remainder.strip())


def _estimate_avg_logprob(words: Sequence[Word]) -> float:
    statuses = [word.status for word in words] or [WordStatus.UNCERTAIN]
    return round(fmean(math.log(_PROBABILITY_BY_STATUS[status]) for status in statuses), 3)


def _get_first_defined(value: float | None, default: float) -> float:
    return default if value is None else value


def _to_recording_time(span: Span, time_s: float) -> float:
    return round(min(span.start + max(time_s, 0.0), span.end), _TIME_DECIMALS)
