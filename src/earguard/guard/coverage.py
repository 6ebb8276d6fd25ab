"""Detection of speech that a transcript omits, by comparing it with the detector's transcript of each utterance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby

from earguard.audio import Audio
from earguard.audio.segments import Segment, join_segments
from earguard.audio.utterances import find_pauses, find_quiet_speech
from earguard.audio.vad import VoiceActivity, VoiceActivityDetector
from earguard.detectors.base import SupportsFirstPass
from earguard.guard.rng import KeyedRngFactory
from earguard.recognizers.base import Transcript
from earguard.text.align import compute_containment
from earguard.text.spoken_form import to_spoken_text

MIN_CONTAINMENT = 0.6
# Transcripts often omit these on purpose.
_FILLERS = frozenset({"ah", "er", "hm", "hmm", "huh", "mhm", "mm", "oh", "uh", "um"})


@dataclass(frozen=True)
class CoveragePart:
    """Consecutive utterances in one language, which the transcript either all covers or all omits."""

    segment: Segment
    hypothesis: Transcript
    is_covered: bool
    is_intelligible: bool = True
    """False for omitted speech on which the models do not agree, which may be a background."""

    @property
    def is_missing(self) -> bool:
        """Whether the omission is evidence against the transcript."""
        return self.is_intelligible and not self.is_covered


class CoverageAnalyzer:
    """Splits segments into utterances, and transcribes those with the detector."""

    def __init__(self, detector: SupportsFirstPass, vad: VoiceActivityDetector, rng_factory: KeyedRngFactory) -> None:
        self._detector = detector
        self._vad = vad
        self._rng_factory = rng_factory

    @property
    def has_better_language_id(self) -> bool:
        return self._detector.has_better_language_id

    def split_quiet_speech(self, segment: Segment) -> list[Segment]:
        """Give much quieter speech a segment of its own, because every model sets its level from the whole input."""
        sample_ranges = find_quiet_speech(segment.samples, self._vad)
        if not sample_ranges:
            return [segment]
        boundaries = sorted({0, *chain.from_iterable(sample_ranges)})
        quiet_starts = {start for start, _ in sample_ranges}
        parts = zip(boundaries, segment.split_at(boundaries), strict=False)
        return [replace(part, is_quiet=start in quiet_starts) for start, part in parts]

    def split_at_pauses(self, segment: Segment) -> list[Segment]:
        return segment.split_at(find_pauses(segment.samples, self._vad))

    def transcribe_first_pass(self, segment: Segment) -> Transcript:
        if segment.is_blank or self._vad.detect_speech(segment.samples) is VoiceActivity.NONE:
            return Transcript("", "")
        return self._detector.transcribe_first_pass(segment.samples, self._rng_factory.create_rng(segment.samples))

    def compare_utterances(self, segment: Segment, transcript: Transcript) -> list[CoveragePart]:
        """Partition `segment` where coverage by `transcript` or the language changes.

        The result is empty for a single utterance, in which the anomaly score detects an omission.
        """
        utterances = self.split_at_pauses(segment)
        if len(utterances) < 2:
            return []
        parts = []
        compared = [self._compare_utterance(utterance, transcript) for utterance in utterances]
        for _, group in groupby(compared, _get_group_key):
            members = list(group)
            text = " ".join(member.hypothesis.text for member in members)
            hypothesis = Transcript(text, members[0].hypothesis.language)
            joined_segment = join_segments([member.segment for member in members])
            parts.append(replace(members[0], segment=joined_segment, hypothesis=hypothesis))
        return parts

    def _compare_utterance(self, utterance: Segment, transcript: Transcript) -> CoveragePart:
        first_pass = self.transcribe_first_pass(utterance)
        is_covered = is_covered_by_text(first_pass, transcript.text)
        if is_covered and first_pass.language == transcript.language:
            return CoveragePart(utterance, first_pass, is_covered=True)
        confirmed = self.transcribe_intelligible_speech(utterance.samples)
        if confirmed.text:
            return CoveragePart(utterance, confirmed, is_covered_by_text(confirmed, transcript.text))
        hypothesis = Transcript(first_pass.text, transcript.language)
        is_omitted = bool(first_pass.text) and not is_covered
        return CoveragePart(utterance, hypothesis, is_covered=not is_omitted, is_intelligible=not is_omitted)

    def transcribe_intelligible_speech(self, samples: Audio) -> Transcript:
        return self._detector.transcribe_intelligible_speech(samples, self._rng_factory.create_rng(samples))

    def filter_plausible_languages(self, samples: Audio, languages: Iterable[str]) -> set[str]:
        return self._detector.filter_plausible_languages(samples, languages, self._rng_factory.create_rng(samples))


def _get_group_key(part: CoveragePart) -> tuple[bool, bool, str]:
    return part.is_covered, part.is_intelligible, part.hypothesis.language


def is_covered_by_text(hypothesis: Transcript, text: str) -> bool:
    return is_covered_by_words(hypothesis, to_spoken_text(text, hypothesis.text, hypothesis.language).words)


def is_covered_by_words(hypothesis: Transcript, spoken_words: Sequence[str]) -> bool:
    """Return whether `spoken_words` contains words like those of `hypothesis`, or those are only fillers."""
    phrase = to_spoken_text(hypothesis.text, " ".join(spoken_words), hypothesis.language).words
    if _FILLERS.issuperset(phrase):
        return bool(phrase)
    return compute_containment(phrase, spoken_words) >= MIN_CONTAINMENT
