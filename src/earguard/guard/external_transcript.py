"""Assignment of the words of an external transcript to the segments of its recording."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby, islice
from typing import NamedTuple

from earguard.audio import MAX_SEGMENT_SAMPLES, SAMPLE_RATE
from earguard.audio.decode import BlockStreamFactory
from earguard.audio.segments import Segment, join_segments, split_segments
from earguard.audio.silence_detection import FRAME_SAMPLES, compute_frame_power, compute_sustained_power
from earguard.errors import LimitError, UsageError
from earguard.guard.coverage import CoverageAnalyzer, is_covered_by_words
from earguard.guard.result import WordStatus
from earguard.guard.segment_check import CheckedSegment, SegmentChecker, TranscribedSegment
from earguard.guard.speech_level import SpeechLevelTracker
from earguard.recognizers.base import MAX_SEGMENT_CHARACTERS, Transcript
from earguard.text.align import compute_spoken_distance, partition_text
from earguard.text.spoken_form import to_spoken_text

MAX_TRANSCRIPT_CHARACTERS = 1_000_000
_ONSET_POWER_RATIO = 0.1


class _PositionedSegment(NamedTuple):
    section_index: int
    """Shared by the channels of one interval of the recording."""
    segment: Segment


class _FirstPass(NamedTuple):
    section_index: int
    channel: int
    text: str


def iter_external_transcripts(
    transcript: Transcript,
    iter_blocks: BlockStreamFactory,
    analyzer: CoverageAnalyzer | None,
    on_first_pass: Callable[[], object],
) -> Iterator[TranscribedSegment]:
    """Yield each segment with its part of a transcript of the whole recording.

    Args:
        transcript: Its language is empty if the caller gave none.
        iter_blocks: The recording, which is decoded twice if it has several segments.
        analyzer: Provides the first-pass transcripts. Without it, the recording must fit into one segment.
        on_first_pass: Called after each segment of the first pass.

    Raises:
        LimitError: The transcript is too long.
    """
    if len(transcript.text) > MAX_TRANSCRIPT_CHARACTERS:
        raise LimitError(
            f"the transcript has {len(transcript.text):,} characters; the limit is {MAX_TRANSCRIPT_CHARACTERS:,}"
        )
    # Replaces lone surrogates, which no tokenizer accepts.
    text = transcript.text.encode(errors="replace").decode()
    first_segments = list(islice(_iter_segments(iter_blocks, analyzer), 2))
    segments = iter(first_segments)
    texts = [text]
    if len(first_segments) > 1:
        if analyzer is None:
            raise UsageError("this detector cannot check an external transcript of more than 30 s of audio")
        first_passes = []
        speech_level = SpeechLevelTracker()
        get_spoken_words = cache(lambda language: to_spoken_text(text, language=language).words)
        for section_index, segment in _iter_segments(iter_blocks, analyzer):
            hypothesis = analyzer.transcribe_first_pass(segment)
            first_pass_text = hypothesis.text
            # A background must not attract words of the transcript.
            is_quiet_speech = first_pass_text and speech_level.is_quiet(segment)
            if is_quiet_speech and not is_covered_by_words(hypothesis, get_spoken_words(hypothesis.language)):
                first_pass_text = analyzer.transcribe_intelligible_speech(segment.samples).text
            if first_pass_text:
                speech_level.add_speech(segment)
            first_passes.append(_FirstPass(section_index, segment.channel or 0, first_pass_text))
            on_first_pass()
        texts = _assign_text(text, first_passes)
        segments = _iter_segments(iter_blocks, analyzer)

    max_length = max(map(len, texts))
    if max_length > MAX_SEGMENT_CHARACTERS:
        raise LimitError(
            f"the transcript has {max_length:,} characters for one segment of up to 30 s; "
            f"the limit is {MAX_SEGMENT_CHARACTERS:,}"
        )
    for (_, segment), segment_text in zip(segments, texts, strict=False):
        yield TranscribedSegment(segment, Transcript(segment_text, transcript.language))


def merge_misaligned_segments(
    segments: Iterator[CheckedSegment], checker: SegmentChecker, analyzer: CoverageAnalyzer
) -> Iterator[CheckedSegment]:
    """Replace two adjacent segments with their union if it is accepted, and a word between them may be misassigned."""
    previous = next(segments, None)
    if previous is None:
        return
    for current in segments:
        merged = _check_union(previous, current, checker, analyzer) if _can_merge(previous, current) else None
        if merged is None:
            yield previous
        previous = merged or current
    yield previous


def _check_union(
    first: CheckedSegment, second: CheckedSegment, checker: SegmentChecker, analyzer: CoverageAnalyzer
) -> CheckedSegment | None:
    """Return the checked union if it is accepted, and hides neither quiet speech nor an omitted utterance."""
    segment = join_segments([first.segment, second.segment])
    if len(analyzer.split_quiet_speech(segment)) > 1:
        return None
    text = f"{first.transcript.text} {second.transcript.text}".strip()
    merged = checker.check_segment(TranscribedSegment(segment, Transcript(text, first.transcript.language)))
    if not merged.is_accepted:
        return None
    parts = analyzer.compare_utterances(segment, Transcript(text, merged.result.language or ""))
    return None if any(part.is_missing for part in parts) else merged


def _can_merge(first: CheckedSegment, second: CheckedSegment) -> bool:
    is_adjacent = abs(first.segment.end_s - second.segment.start_s) * SAMPLE_RATE < 1
    sample_count = len(first.segment.samples) + len(second.segment.samples)
    if not is_adjacent or first.segment.channel != second.segment.channel or sample_count > MAX_SEGMENT_SAMPLES:
        return False
    return _may_be_misaligned(first, -1) or _may_be_misaligned(second, 0)


def _may_be_misaligned(checked: CheckedSegment, boundary_word_index: int) -> bool:
    """Return whether `checked` is refused, other than for contradicted words away from the boundary."""
    if checked.result.has_contradicted_word:
        return checked.result.words[boundary_word_index].status is WordStatus.CONTRADICTED
    return not checked.is_accepted


def _iter_segments(iter_blocks: BlockStreamFactory, analyzer: CoverageAnalyzer | None) -> Iterator[_PositionedSegment]:
    """Yield the segments in the order in which their speech starts."""
    segments = split_segments(iter_blocks(), separate_speakers=analyzer is not None)
    for section_index, (_, group) in enumerate(groupby(segments, lambda segment: segment.start_s)):
        parts = list(group)
        if analyzer is not None:
            has_overlap = len(parts) > 1
            parts = [part for segment in parts for part in analyzer.split_quiet_speech(segment)]
            if has_overlap:
                # The turns of overlapping speakers are interleaved in the transcript.
                parts = sorted((turn for part in parts for turn in analyzer.split_at_pauses(part)), key=_find_onset_s)
        yield from (_PositionedSegment(section_index, part) for part in parts)


def _find_onset_s(segment: Segment) -> float:
    frame_power = compute_frame_power(segment.samples)
    if not len(frame_power):
        return segment.start_s
    onset_index = int((frame_power >= _ONSET_POWER_RATIO * compute_sustained_power(frame_power)).argmax())
    return segment.start_s + onset_index * FRAME_SAMPLES / SAMPLE_RATE


def _assign_text(text: str, first_passes: Sequence[_FirstPass]) -> list[str]:
    """Partition `text`. Overlapping speech may be written in time order, or one channel after the other."""
    orders = [list(range(len(first_passes)))]
    for sign in (1, -1):
        keys = [(first_pass.section_index, sign * first_pass.channel) for first_pass in first_passes]
        orders.append(sorted(orders[0], key=keys.__getitem__))
    distinct_orders = list(dict.fromkeys(map(tuple, orders)))

    def compute_distance(order: Sequence[int]) -> int:
        return compute_spoken_distance(text, " ".join(first_passes[index].text for index in order))

    best_order = min(distinct_orders, key=compute_distance) if len(distinct_orders) > 1 else distinct_orders[0]
    parts = partition_text(text, [first_passes[index].text for index in best_order])
    return [part for _, part in sorted(zip(best_order, parts, strict=True))]
