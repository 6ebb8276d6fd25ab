"""The segment loop, which finds the transcript of each segment and checks it. It decides no verdict."""

from collections.abc import Callable, Iterator, Set
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain

from earguard.audio import AudioSource
from earguard.audio.decode import BlockStreamFactory, open_audio
from earguard.audio.segments import Segment, split_segments
from earguard.audio.vad import VoiceActivityDetector
from earguard.audio.video import open_video
from earguard.backends.selection import select_backend
from earguard.calibration.profile import EXTERNAL_TRANSCRIPT, Profile, ProfileKey
from earguard.detectors.base import Detector, SupportsFirstPass, SupportsLanguageList, SupportsVideo, get_version
from earguard.detectors.spec import DefenseSpec, create_detector
from earguard.guard.aggregation import RecordingSummary, summarize_segments
from earguard.guard.coverage import CoverageAnalyzer
from earguard.guard.external_transcript import iter_external_transcripts, merge_misaligned_segments
from earguard.guard.resolution import SegmentResolver
from earguard.guard.rng import KeyedRngFactory
from earguard.guard.segment_check import CheckedSegment, SegmentChecker, TranscribedSegment
from earguard.recognizers.base import Recognizer, SupportsPreloading, SupportsSpeculativeDecoding, Transcript
from earguard.recognizers.capabilities import get_capabilities
from earguard.recognizers.loading import apply_language
from earguard.text.languages import normalize_language_code


class DetectionPipeline:
    """Runs a recognizer and a detector over a recording, one segment at a time.

    Args:
        recognizer: The protected recognizer, or None to check external transcripts.
        spec: Names the detector.
        rng_factory: Provides the RNG of each segment.
        device: Where the detector runs.
        vad: Replaces the default voice activity detector.
        detector: An instance to use instead of constructing one from `spec`.
    """

    def __init__(
        self,
        recognizer: Recognizer | None,
        spec: DefenseSpec,
        rng_factory: KeyedRngFactory,
        device: str | None,
        *,
        vad: VoiceActivityDetector | None = None,
        detector: Detector | None = None,
    ) -> None:
        scorer = None if recognizer is None else get_capabilities(recognizer).scorer
        self.family = None if scorer is None else scorer.family
        self.recognizer = recognizer
        self.detector = create_detector(spec, recognizer, device) if detector is None else detector
        self.profile_key = ProfileKey(
            asr=EXTERNAL_TRANSCRIPT if recognizer is None else recognizer.name,
            fingerprint=EXTERNAL_TRANSCRIPT if recognizer is None else recognizer.fingerprint,
            language=None if recognizer is None else recognizer.language,
            detector=spec.label,
            detector_version=spec.digest or get_version(self.detector),
        )
        self._device = device
        self._rng_factory = rng_factory
        self._vad = vad or VoiceActivityDetector()
        self._is_preloaded = False
        self._analyzer = None
        if isinstance(self.detector, SupportsFirstPass):
            self._analyzer = CoverageAnalyzer(self.detector, self._vad, rng_factory)

    @property
    def supported_languages(self) -> frozenset[str] | None:
        """The codes of the languages that the detector can verify, or None if it states no limit."""
        return self.detector.supported_languages if isinstance(self.detector, SupportsLanguageList) else None

    @property
    def provenance(self) -> dict[str, str]:
        """The backend, and the revision or fingerprint of each auxiliary model, for a profile."""
        return {"backend": select_backend(self._device).name, **getattr(self.detector, "auxiliary_weights", {})}

    def preload_models(self) -> None:
        """Load the detector's models that would otherwise be loaded when a check first needs them."""
        if not self._is_preloaded and isinstance(self.detector, SupportsPreloading):
            self.detector.preload_models()
            self._is_preloaded = True

    def run(
        self,
        source: AudioSource,
        sample_rate: int | None = None,
        *,
        transcript: str | None = None,
        language: str | None = None,
        recognizer: Recognizer | None = None,
        profile: Profile | None = None,
        critical_words: Set[str] = frozenset(),
        on_progress: Callable[[float], object] | None = None,
    ) -> RecordingSummary:
        """Process a recording. Memory does not grow with its length.

        Args:
            source: The recording.
            sample_rate: In Hz; required if `source` is an array.
            transcript: The text to check, if the pipeline has no recognizer.
            language: The language of this recording's transcript.
            recognizer: The pipeline's recognizer with other decoding options, for this recording only.
            profile: Enables flagging, and with it fallback decoding and restoration. Calibration passes None.
            critical_words: Additional critical words, from `parse_critical_words`.
            on_progress: Called at least once for each segment, with the seconds of audio checked so far.
        """
        recognizer = recognizer or self.recognizer
        report_progress = on_progress or (lambda processed_s: None)
        checker = SegmentChecker(
            self.detector, self._vad, self._rng_factory, profile, critical_words, scores_all_text=recognizer is None
        )
        results = []
        processed_s = 0.0
        with ExitStack() as stack:
            if isinstance(self.detector, SupportsVideo):
                source, video = stack.enter_context(open_video(source))
                checker = replace(checker, video_scorer=self.detector.create_video_scorer(video))
            iter_blocks = stack.enter_context(open_audio(source, sample_rate))
            if recognizer is None:
                external = Transcript(transcript or "", normalize_language_code(language) if language else "")
                inputs = iter_external_transcripts(external, iter_blocks, self._analyzer, lambda: report_progress(0.0))
                segments = self._iter_checked_segments(inputs, checker, None)
                if self._analyzer is not None and profile is not None:
                    segments = merge_misaligned_segments(segments, checker, self._analyzer)
            else:
                recognizer = apply_language(recognizer, language) if language else recognizer
                segments = self._iter_checked_segments(
                    self._iter_transcripts(recognizer, iter_blocks), checker, recognizer
                )
            for checked in segments:
                results.append(checked.result if profile is None else checked.finalize_result())
                processed_s = max(processed_s, checked.segment.end_s)
                report_progress(processed_s)
        return summarize_segments(results)

    def _iter_transcripts(
        self, recognizer: Recognizer, iter_blocks: BlockStreamFactory
    ) -> Iterator[TranscribedSegment]:
        preprocessing = get_capabilities(recognizer).preprocessing
        for section in split_segments(iter_blocks()):
            if preprocessing is not None:
                section = replace(section, samples=preprocessing.preprocess_audio(section.samples))
            for segment in [section] if self._analyzer is None else self._analyzer.split_quiet_speech(section):
                yield TranscribedSegment(segment, self._transcribe_segment(recognizer, segment))

    def _transcribe_segment(self, recognizer: Recognizer, segment: Segment) -> Transcript:
        if segment.is_blank:
            return Transcript("", "")
        # Only for English is the first pass that of the verifier, which the check needs anyway.
        has_free_draft = recognizer.language in (None, "en")
        if self._analyzer is not None and has_free_draft and isinstance(recognizer, SupportsSpeculativeDecoding):
            return recognizer.transcribe_with_draft(segment.samples, self._analyzer.transcribe_first_pass(segment).text)
        return recognizer.transcribe([segment.samples])[0]

    def _iter_checked_segments(
        self, inputs: Iterator[TranscribedSegment], checker: SegmentChecker, recognizer: Recognizer | None
    ) -> Iterator[CheckedSegment]:
        checked_segments = map(checker.check_segment, inputs)
        if self._analyzer is None or checker.profile is None:
            return checked_segments
        return chain.from_iterable(
            map(SegmentResolver(checker, self._analyzer, recognizer).resolve_segment, checked_segments)
        )
