"""Transcripts as plain text, SubRip and WebVTT. The text is untrusted, so it never becomes markup or a new cue."""

import html
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from earguard.guard.result import Word
from earguard.recognizers.details import EngineSegment
from earguard.report.timed_transcript import TimedTranscript
from earguard.text.align import extract_words
from earguard.text.normalize import split_words

_MAX_CUE_CHARACTERS = 84
"""Two lines of 42 characters, which is the usual limit for subtitles."""
# SubRip has no escape syntax, and players parse angle brackets and braces as markup.
_SRT_MARKUP_REPLACEMENTS = str.maketrans(
    "<>{}", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}()"
)


class _Cue(NamedTuple):
    start_s: float
    end_s: float
    text: str


def format_text(transcript: TimedTranscript) -> str:
    return f"{transcript.text}\n"


def format_srt(transcript: TimedTranscript) -> str:
    return "".join(
        f"{number}\n{_format_time_range(cue, ',')}\n{cue.text.translate(_SRT_MARKUP_REPLACEMENTS)}\n\n"
        for number, cue in enumerate(_iter_cues(transcript), start=1)
    )


def format_vtt(transcript: TimedTranscript) -> str:
    cues = [
        f"{_format_time_range(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n" for cue in _iter_cues(transcript)
    ]
    return "".join(["WEBVTT\n\n", *cues])


TEXT_FORMATTERS: dict[str, Callable[[TimedTranscript], str]] = {
    "text": format_text,
    "srt": format_srt,
    "vtt": format_vtt,
}


def _iter_cues(transcript: TimedTranscript) -> Iterator[_Cue]:
    """Yield single-line cues in order of their start. Those of simultaneous speakers overlap."""
    cues = []
    word_index = 0
    for segment in transcript.segments:
        word_count = len(split_words(segment.text))
        cues += _split_segment(segment, transcript.checked_words[word_index : word_index + word_count])
        word_index += word_count
    for cue in sorted(cues, key=lambda cue: cue.start_s):
        yield cue._replace(text=" ".join(cue.text.split()))


def _split_segment(segment: EngineSegment, words: Sequence[Word]) -> list[_Cue]:
    """Split a long segment between words, if it has their times."""
    has_word_times = [word.text for word in words] == split_words(segment.text) and words[0].start < words[-1].start
    if len(segment.text) <= _MAX_CUE_CHARACTERS or not has_word_times:
        return [_Cue(segment.start, segment.end, segment.text)]
    cues = []
    start_index = 0
    for end_index in range(1, len(words) + 1):
        is_last = end_index == len(words)
        if is_last or len(extract_words(segment.text, range(start_index, end_index + 1))) > _MAX_CUE_CHARACTERS:
            text = extract_words(segment.text, range(start_index, end_index))
            cues.append(_Cue(words[start_index].start, words[end_index - 1].end, text))
            start_index = end_index
    return cues


def _format_time_range(cue: _Cue, decimal_separator: str) -> str:
    return " --> ".join(_format_timestamp(time_s, decimal_separator) for time_s in (cue.start_s, cue.end_s))


def _format_timestamp(time_s: float, decimal_separator: str) -> str:
    seconds, milliseconds = divmod(round(1000 * time_s), 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{seconds:02}{decimal_separator}{milliseconds:03}"
