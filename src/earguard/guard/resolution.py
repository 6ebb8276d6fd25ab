"""The choice between a segment's first check, a fallback decoding, and a check of each of its utterances."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from earguard.detectors.base import Evidence
from earguard.guard.aggregation import SegmentResult, get_dominant_language
from earguard.guard.coverage import CoverageAnalyzer, CoveragePart
from earguard.guard.decoding_fallback import iter_fallback_decodings
from earguard.guard.fallback_languages import FallbackLanguages
from earguard.guard.segment_check import CheckedSegment, SegmentChecker, TranscribedSegment
from earguard.guard.speech_level import SpeechLevelTracker
from earguard.recognizers.base import Recognizer, Transcript
from earguard.text.align import partition_text
from earguard.text.compression import has_repetition_loop
from earguard.text.normalize import has_words


class SegmentResolver:
    """Resolves the segments of one recording, in order.

    Args:
        checker: Checks the parts of a segment.
        analyzer: Finds the utterances that a transcript omits.
        recognizer: The protected recognizer, or None for an external transcript, which cannot be decoded again.
    """

    def __init__(self, checker: SegmentChecker, analyzer: CoverageAnalyzer, recognizer: Recognizer | None) -> None:
        self._checker = checker
        self._analyzer = analyzer
        self._recognizer = recognizer
        # Both describe the accepted speech so far.
        self._speech_level = SpeechLevelTracker()
        self._sample_counts_by_language: Counter[str] = Counter()

    def resolve_segment(self, original: CheckedSegment) -> list[CheckedSegment]:
        """Return `original`, or the checked parts that replace it."""
        if not original.result.has_speech:
            return [original]
        if not original.is_accepted and self._is_unintelligible_background(original):
            segment = original.segment
            result = SegmentResult(segment.start_s, segment.duration_s, original.transcript.text, is_background=True)
            return [CheckedSegment(segment, original.transcript, result)]
        segments = [original] if original.result.is_muted else self._resolve_speech(original)
        for checked in segments:
            if checked.is_accepted and checked.result.language:
                self._speech_level.add_speech(checked.segment)
                self._sample_counts_by_language[checked.result.language] += len(checked.segment.samples)
        return segments

    def _is_unintelligible_background(self, checked: CheckedSegment) -> bool:
        """Such a segment counts as having no speech, unless an external transcript has words for it."""
        if self._checker.scores_all_text and has_words(checked.transcript.text):
            return False
        is_quiet = self._speech_level.is_quiet(checked.segment)
        return is_quiet and not self._analyzer.transcribe_intelligible_speech(checked.segment.samples).text

    def _resolve_speech(self, original: CheckedSegment) -> list[CheckedSegment]:
        language = original.result.language or ""
        parts = self._analyzer.compare_utterances(original.segment, Transcript(original.transcript.text, language))
        if original.is_accepted and all(part.is_covered for part in parts):
            return [original]

        first_pass = self._analyzer.transcribe_first_pass(original.segment)
        # Speech that really repeats, such as a chorus, would cause the same loop in each of its parts.
        has_repeated_speech = has_repetition_loop(first_pass.text)
        if self._recognizer is not None and not has_repeated_speech:
            dominant_language = get_dominant_language(self._sample_counts_by_language)
            languages = FallbackLanguages(self._analyzer, original, first_pass.language, dominant_language)
            for decoding in iter_fallback_decodings(self._recognizer, original, parts, languages):
                if accepted_parts := self._check_until_refused(decoding):
                    return accepted_parts

        if original.has_high_score and has_repetition_loop(original.transcript.text) and not has_repeated_speech:
            return [_mark_repetition_loop(original)]

        # By itself, an omitted utterance has speech and no text, and each language is scored by its own models.
        has_several_languages = len({part.hypothesis.language for part in parts}) > 1
        if has_several_languages or (original.is_accepted and any(part.is_missing for part in parts)):
            return [self._checker.check_segment(part) for part in _partition_transcript(original.transcript, parts)]
        return [original]

    def _check_until_refused(self, decoding: Iterable[TranscribedSegment]) -> list[CheckedSegment]:
        """Return the checked parts if all are accepted and one has speech, or else an empty list."""
        parts = []
        for transcribed in decoding:
            parts.append(self._checker.check_segment(transcribed))
            if not parts[-1].is_accepted:
                return []
        return parts if any(part.result.has_speech for part in parts) else []


def _mark_repetition_loop(checked: CheckedSegment) -> CheckedSegment:
    """Whisper loops on unintelligible sound, so the score of a loop is no evidence of an attack."""
    evidence = Evidence(0.0, checked.result.language or "", is_supported=False)
    result = replace(checked.result, evidence=evidence, has_repetition_loop=True)
    return CheckedSegment(checked.segment, checked.transcript, result)


def _partition_transcript(transcript: Transcript, parts: Sequence[CoveragePart]) -> list[TranscribedSegment]:
    texts = partition_text(transcript.text, [part.hypothesis.text for part in parts])
    return [
        TranscribedSegment(part.segment, Transcript(text, transcript.language))
        for part, text in zip(parts, texts, strict=True)
    ]
