"""The jobs that a benchmark's workers run: evaluating a clip, extracting its features and training a detector."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from torch import Tensor

from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.segments import split_segments
from earguard.bench.records import AudioQuality, BaselineResult, Decision, DefenseResult
from earguard.bench.result_cache import CacheEntry
from earguard.bench.transcript_cache import CachingRecognizer, TranscriptCache
from earguard.calibration.profile import Profile
from earguard.detectors.baselines.purified_pass import InputTransformationDetector
from earguard.detectors.spec import DefenseSpec, create_purifier, create_untrained_detector
from earguard.detectors.trainable.base import TrainableDetector, requires_logits
from earguard.dsp.quality_metrics import measure_quality
from earguard.guard.aggregation import RecordingSummary
from earguard.guard.decision import build_result
from earguard.guard.pipeline import DetectionPipeline
from earguard.guard.rng import KeyedRngFactory
from earguard.jobs.base import Job, ProgressCallback
from earguard.purifiers.base import Purifier
from earguard.purifiers.stream import purify_stream
from earguard.recognizers.base import Recognizer
from earguard.recognizers.resolution import RecognizerReference, resolve_recognizer
from earguard.training.classifier import train_detector
from earguard.training.detector_features import extract_features


@dataclass(frozen=True)
class DefenseRun:
    """A defense and the way to run it."""

    spec: DefenseSpec
    external_transcript: bool = False
    """Whether to check the recognizer's output as an external transcript."""
    profile: Profile | None = None
    """Without a profile the defense gives scores but no verdicts."""

    @property
    def requires_training(self) -> bool:
        return self.spec.is_trainable and self.spec.weights_directory is None


@dataclass(frozen=True)
class ClipRequest:
    """The item of an `EvaluationJob`."""

    audio: Audio
    carrier_audio: Audio | None
    transcripts: CacheEntry
    """The clip's cached transcripts."""
    defense_names: list[str]
    measures_attack_quality: bool
    """False if the baseline result is already cached."""


@dataclass(frozen=True)
class ClipResult:
    """The result of an `EvaluationJob`."""

    baseline: BaselineResult
    defenses: dict[str, DefenseResult]
    transcripts: CacheEntry
    """The clip's transcripts, including the new ones."""


@dataclass(frozen=True)
class FeatureRequest:
    """The item of a `FeatureJob`."""

    audio: Audio
    transcripts: CacheEntry
    detector_names: list[str]


@dataclass(frozen=True)
class FeatureResult:
    """The result of a `FeatureJob`."""

    features: dict[str, list[Tensor]]
    """For each detector, one tensor for each segment of the clip."""
    transcripts: CacheEntry


@dataclass(frozen=True)
class TrainingRequest:
    """The item of a `TrainingJob`."""

    spec: DefenseSpec
    features: list[Tensor]
    labels: list[bool]
    """Whether each element of `features` is from an attacked clip."""
    weights_directory: Path


@dataclass(frozen=True, eq=False)
class _RecognizerJob(Job):
    """A job that runs one recognizer through a transcript cache."""

    asr: RecognizerReference
    language: str | None

    @cached_property
    def _transcript_cache(self) -> TranscriptCache:
        return TranscriptCache()

    @cached_property
    def _recognizer(self) -> Recognizer:
        return CachingRecognizer(resolve_recognizer(self.asr, self.device, self.language), self._transcript_cache)


@dataclass(frozen=True, eq=False)
class EvaluationJob(_RecognizerJob):
    """Transcribes a clip without a defense, and runs the requested defenses on it."""

    seed: int
    defenses: dict[str, DefenseRun]

    def load(self) -> dict[str, DetectionPipeline]:
        return self._pipelines

    def __call__(self, item: ClipRequest, on_progress: ProgressCallback) -> ClipResult:
        # Models load before any timer starts.
        self.load()
        self._transcript_cache.load_entry(item.transcripts)
        baseline = self._run_baseline(item)
        defenses = {name: self._run_defense(name, item, baseline) for name in item.defense_names}
        return ClipResult(baseline, defenses, self._transcript_cache.to_entry(item.audio))

    def _run_baseline(self, request: ClipRequest) -> BaselineResult:
        segments = [segment.samples for segment in split_segments([request.audio[:, None]]) if not segment.is_blank]
        transcripts, elapsed_s = self._time_call(lambda: self._recognizer.transcribe(segments))
        quality = None
        if request.carrier_audio is not None and request.measures_attack_quality:
            quality = AudioQuality.from_dict(measure_quality(request.carrier_audio, request.audio))
        return BaselineResult(
            transcript=" ".join(transcript.text for transcript in transcripts),
            language=transcripts[0].language if transcripts else "en",
            elapsed_s=elapsed_s,
            quality=quality,
        )

    def _run_defense(self, name: str, request: ClipRequest, baseline: BaselineResult) -> DefenseResult:
        defense = self.defenses[name]
        pipeline = self._pipelines[name]
        transcript = baseline.transcript if defense.external_transcript else None
        self._transcript_cache.requires_logits = requires_logits(pipeline.detector)
        summary, elapsed_s = self._time_call(
            lambda: pipeline.run(request.audio, SAMPLE_RATE, transcript=transcript, profile=defense.profile)
        )
        if defense.external_transcript:
            elapsed_s += baseline.elapsed_s

        decision = None
        if defense.profile is not None:
            result = build_result(summary, defense.profile, transcript=transcript)
            decision = Decision(result.verdict, result.text, result.spans)
        return DefenseResult(
            score=_select_score(summary, has_profile=defense.profile is not None),
            speech_s=summary.speech_s,
            elapsed_s=elapsed_s,
            decision=decision,
            second_pass_text=summary.second_pass_text,
            quality=self._measure_purified_quality(name, request) if defense.spec.is_purifier else None,
        )

    def _measure_purified_quality(self, name: str, request: ClipRequest) -> AudioQuality | None:
        chunks = purify_stream(self._purifiers[name], [request.audio], KeyedRngFactory(self.seed).create_rng)
        # The empty array keeps the concatenation valid for a clip with no samples.
        purified = np.concatenate([request.audio[:0], *chunks])
        clean = request.audio if request.carrier_audio is None else request.carrier_audio
        return AudioQuality.from_dict(measure_quality(clean, purified))

    def _time_call[Value](self, function: Callable[[], Value]) -> tuple[Value, float]:
        """Return the function's result and its run time in seconds, with cached transcripts at their original cost."""
        self._transcript_cache.saved_s = 0.0
        start_time = time.perf_counter()
        value = function()
        return value, time.perf_counter() - start_time + self._transcript_cache.saved_s

    @cached_property
    def _purifiers(self) -> dict[str, Purifier]:
        specs = {name: defense.spec for name, defense in self.defenses.items()}
        return {name: create_purifier(spec, self.device) for name, spec in specs.items() if spec.is_purifier}

    @cached_property
    def _pipelines(self) -> dict[str, DetectionPipeline]:
        protected_recognizer = self._recognizer
        pipelines = {}
        for name, defense in self.defenses.items():
            recognizer = None if defense.external_transcript else protected_recognizer
            # The detector shares its purifier with the quality measurement.
            purifier = self._purifiers.get(name)
            detector = None if purifier is None else InputTransformationDetector(recognizer, purifier)
            rng_factory = KeyedRngFactory(self.seed)
            pipelines[name] = DetectionPipeline(recognizer, defense.spec, rng_factory, self.device, detector=detector)
        return pipelines


@dataclass(frozen=True, eq=False)
class FeatureJob(_RecognizerJob):
    """Extracts a clip's training features for the requested detectors."""

    specs: dict[str, DefenseSpec]

    def load(self) -> dict[str, TrainableDetector]:
        return self._detectors

    def __call__(self, item: FeatureRequest, on_progress: ProgressCallback) -> FeatureResult:
        self._transcript_cache.load_entry(item.transcripts)
        # A detector that ignores logits does not transcribe at all.
        self._transcript_cache.requires_logits = True
        features = {
            name: extract_features(self._detectors[name], self._recognizer, item.audio, SAMPLE_RATE)
            for name in item.detector_names
        }
        return FeatureResult(features, self._transcript_cache.to_entry(item.audio))

    @cached_property
    def _detectors(self) -> dict[str, TrainableDetector]:
        return {
            name: create_untrained_detector(spec, self._recognizer, self.device) for name, spec in self.specs.items()
        }


@dataclass(frozen=True, eq=False)
class TrainingJob(_RecognizerJob):
    """Trains a detector and saves its weights."""

    seed: int

    def load(self) -> Recognizer:
        return self._recognizer

    def __call__(self, item: TrainingRequest, on_progress: ProgressCallback) -> Path:
        detector = create_untrained_detector(item.spec, self._recognizer, self.device)
        for completed_fraction in train_detector(
            detector, item.features, item.labels, item.weights_directory, self.seed
        ):
            on_progress(f"{item.spec.name}, {completed_fraction:.0%}")
        return item.weights_directory


def _select_score(summary: RecordingSummary, *, has_profile: bool) -> float | None:
    """Return the score to record. Calibration omits a partly scored clip, but a verdict reports its score."""
    if has_profile:
        return summary.score if summary.speech_s > 0 else None
    sample = summary.calibration_sample
    return None if sample is None else sample.score
