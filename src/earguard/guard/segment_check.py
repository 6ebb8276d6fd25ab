"""The check of one segment: scoring, speech detection, word verification and restoration."""

import math
from collections.abc import Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from earguard.audio.segments import Segment
from earguard.audio.vad import VoiceActivity, VoiceActivityDetector
from earguard.calibration.profile import Profile
from earguard.detectors.base import (
    Detector,
    SegmentAnalysis,
    SupportsEarlyAcceptance,
    VideoScorer,
    WordVerification,
    analyze_segment,
)
from earguard.detectors.witness.transforms import RandomTransforms
from earguard.errors import ModelError
from earguard.guard.aggregation import SegmentResult
from earguard.guard.result import Reason
from earguard.guard.rng import KeyedRngFactory
from earguard.guard.spans import locate_flagged_spans
from earguard.guard.words import build_words
from earguard.recognizers.base import Transcript
from earguard.text.compression import has_repetition_loop
from earguard.text.normalize import has_words

# The less speech the VAD detects, the more confident the detector's models must be.
_MIN_SPEECH_CONFIDENCE = {VoiceActivity.WEAK: 0.25, VoiceActivity.NONE: 0.6}


class TranscribedSegment(NamedTuple):
    """A segment and its transcript."""

    segment: Segment
    transcript: Transcript


@dataclass(frozen=True)
class CheckedSegment:
    """A checked segment that still holds its audio and its analysis, for restoration."""

    segment: Segment
    transcript: Transcript
    result: SegmentResult
    """Without a restoration."""
    analysis: SegmentAnalysis | None = None
    """None if the segment has no speech, and its text needs no score."""
    verification: WordVerification | None = None
    has_high_score: bool = False
    """Whether the score is above the profile's threshold for a short clip."""

    @property
    def is_accepted(self) -> bool:
        """Whether the segment gives no reason to refuse the recording."""
        return not self.has_high_score and not self.result.reasons

    @property
    def has_only_language_mismatch(self) -> bool:
        """Whether language identification is the only reason to refuse the segment."""
        return not self.has_high_score and self.result.reasons == {Reason.LANGUAGE_MISMATCH}

    def finalize_result(self) -> SegmentResult:
        """Return plain data, with a restored transcript if the segment is flagged."""
        if self.analysis is None:
            return self.result
        restored = None if self.verification is None else self.verification.correction
        is_refuted = self.verification is not None and self.verification.is_refuted
        if self.has_high_score or self.result.is_muted or is_refuted:
            restored = self.analysis.restore_transcript()
        if restored is None:
            return self.result
        text = self.transcript.text
        language = self.analysis.evidence.language
        return replace(
            self.result,
            restored_text=restored.text,
            spans=tuple(locate_flagged_spans(self.segment, text, restored, language)),
            words=build_words(self.segment, text, self.verification, restored.text, language),
        )


@dataclass(frozen=True)
class SegmentChecker:
    """Checks the segments of one recording."""

    detector: Detector
    vad: VoiceActivityDetector
    rng_factory: KeyedRngFactory
    profile: Profile | None
    """Without one, no score is high and no word is contradicted."""
    critical_words: Set[str]
    scores_all_text: bool
    """Whether words must be scored even in a segment without speech, because a clean result returns them."""
    video_scorer: VideoScorer | None = None
    """Scores the segments instead of `detector`, if that requires video."""

    def check_segment(self, transcribed: TranscribedSegment) -> CheckedSegment:
        segment, transcript = transcribed
        result = SegmentResult(segment.start_s, segment.duration_s, transcript.text, details=transcript.details)
        requires_score = self.scores_all_text and has_words(transcript.text)
        if segment.is_blank and not requires_score:
            return CheckedSegment(segment, transcript, result)
        activity = VoiceActivity.NONE if segment.is_blank else self._measure_voice_activity(segment)
        analysis = self._analyze_segment(transcribed, activity)
        if not math.isfinite(analysis.evidence.score):
            raise ModelError(f"the detector returned score={analysis.evidence.score}; expected a finite number")
        has_speech = not segment.is_blank and _detect_speech(activity, analysis)
        if not has_speech and not requires_score:
            return CheckedSegment(segment, transcript, result)

        speech_s = segment.active_duration_s if has_speech else 0.0
        result = replace(result, evidence=analysis.evidence, has_speech=has_speech, speech_s=speech_s)
        has_high_score = self.profile is not None and result.score is not None and self.profile.is_alarm(result.score)
        # A loop has hundreds of words, and verifying them would add nothing to its score.
        is_refused_loop = has_high_score and has_repetition_loop(transcript.text)
        verification = None
        if result.score is not None and not result.is_muted and not is_refused_loop:
            threshold = None if self.profile is None else self.profile.word_threshold
            verification = analysis.verify_words(self.critical_words, math.inf if threshold is None else threshold)
        if verification is not None:
            result = replace(result, word_score=verification.score, has_support=verification.has_support)
        words = build_words(segment, transcript.text, verification, None, analysis.evidence.language)
        return CheckedSegment(segment, transcript, replace(result, words=words), analysis, verification, has_high_score)

    def _analyze_segment(self, transcribed: TranscribedSegment, activity: VoiceActivity) -> SegmentAnalysis:
        segment, transcript = transcribed
        if self.video_scorer is not None:
            return SegmentAnalysis(self.video_scorer(segment, transcript))
        rng = self.rng_factory.create_rng(segment.samples)
        # A profile describes full scores. Without clear speech, Whisper models agree on the same hallucinations.
        may_accept_early = self.profile is not None and activity is VoiceActivity.STRONG and has_words(transcript.text)
        if may_accept_early and isinstance(self.detector, SupportsEarlyAcceptance):
            return self.detector.screen_segment(segment.samples, transcript, rng, self.critical_words)
        return analyze_segment(self.detector, segment.samples, transcript, rng)

    def _measure_voice_activity(self, segment: Segment) -> VoiceActivity:
        activity = self.vad.detect_speech(segment.samples)
        if activity is VoiceActivity.STRONG:
            return activity
        # A few attack steps suppress the VAD's output on the untransformed audio.
        rng = self.rng_factory.create_rng(segment.samples)
        return max(
            activity, self.vad.detect_speech(RandomTransforms(segment.samples, rng, None).apply_spectral_floor())
        )


def _detect_speech(activity: VoiceActivity, analysis: SegmentAnalysis) -> bool:
    """Ask the detector if the VAD is inconclusive."""
    if activity is VoiceActivity.STRONG:
        return True
    has_speech = analysis.detect_speech(_MIN_SPEECH_CONFIDENCE[activity])
    return activity is VoiceActivity.WEAK if has_speech is None else has_speech
