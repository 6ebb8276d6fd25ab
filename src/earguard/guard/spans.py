"""Localization of the differences between a transcript and its restoration."""

import numpy as np

from earguard.audio.segments import Segment
from earguard.detectors.base import RestoredTranscript
from earguard.guard.result import Span
from earguard.text.align import extract_words, find_differences
from earguard.text.normalize import split_words

_MIN_SPAN_S = 0.1


def locate_flagged_spans(segment: Segment, transcript: str, restored: RestoredTranscript, language: str) -> list[Span]:
    """Return a span for each difference, or one for the whole segment if there is no difference or no timing."""
    differences = find_differences(split_words(transcript), split_words(restored.text), language)
    if not differences or restored.times_s is None:
        return [_create_span(segment, 0, segment.duration_s, transcript, restored.text)]

    # Both lists are indexed by word boundary: the start of the next word, and the end of the previous word.
    start_times_s = [*restored.times_s[:, 0], segment.duration_s]
    end_times_s = [0.0, *restored.times_s[:, 1]]
    spans = []
    for difference in differences:
        # For words that were never spoken the two times are reversed, and enclose the pause between their neighbors.
        start_s, end_s = sorted([start_times_s[difference.second.start], end_times_s[difference.second.stop]])
        original_words = extract_words(transcript, difference.first)
        restored_words = extract_words(restored.text, difference.second)
        spans.append(_create_span(segment, start_s, end_s, original_words, restored_words))
    return spans


def _create_span(segment: Segment, start_s: float, end_s: float, transcript: str, restored_text: str) -> Span:
    """Pad an interval of `segment` to the minimum duration, and convert it to recording time."""
    padding_s = max(0.0, _MIN_SPAN_S - (end_s - start_s)) / 2
    start_s, end_s = np.clip([start_s - padding_s, end_s + padding_s], 0, segment.duration_s).tolist()
    return Span(round(segment.start_s + start_s, 2), round(segment.start_s + end_s, 2), transcript, restored_text)
