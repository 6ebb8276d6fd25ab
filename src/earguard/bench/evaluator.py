"""Evaluation of clips with one recognizer. Results come from the cache where possible, and else from the workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from earguard.bench.clips import Clip
from earguard.bench.config import RecognizerConfig
from earguard.bench.context import JobInput, RunContext
from earguard.bench.jobs import (
    ClipRequest,
    DefenseRun,
    EvaluationJob,
    FeatureJob,
    FeatureRequest,
    TrainingJob,
    TrainingRequest,
)
from earguard.bench.records import BaselineResult, ClipEvaluation, DefenseResult
from earguard.bench.result_cache import CacheEntry, compute_digest
from earguard.calibration.fitting import CalibrationSample
from earguard.calibration.profile import ProfileKey
from earguard.detectors.spec import DefenseSpec
from earguard.detectors.trainable.base import WEIGHTS_FILENAME, requires_logits
from earguard.errors import UsageError
from earguard.recognizers.base import Recognizer
from earguard.recognizers.resolution import compute_cache_fingerprint, resolve_recognizer

_RESULTS_NAMESPACE = "results"
_TRANSCRIPTS_NAMESPACE = "heard"
_WEIGHTS_SUBDIRECTORY = "trained"
# A results entry maps this key to the baseline result, and a digest of each defense to its result.
_BASELINE_KEY = "plain"
_MIN_CLIPS_PER_WORKER = 12


class TrainingSet(NamedTuple):
    """An untrained detector and its clips. The clips that have a carrier are the positive examples."""

    spec: DefenseSpec
    clips: Sequence[Clip]


@dataclass(frozen=True)
class CachedEvaluator:
    """Runs one recognizer and its defenses under one defender seed."""

    context: RunContext
    recognizer_config: RecognizerConfig
    seed: int

    @cached_property
    def recognizer(self) -> Recognizer:
        config = self.recognizer_config
        return resolve_recognizer(config.asr, self.context.device, config.language)

    @cached_property
    def recognizer_fingerprint(self) -> str:
        """Identifies the recognizer in cache keys."""
        asr = self.recognizer_config.asr
        return self.recognizer.fingerprint if isinstance(asr, str) else compute_cache_fingerprint(asr)

    def load_defenses(self, defenses: Mapping[str, DefenseRun]) -> dict[str, ProfileKey]:
        """Load the models of each defense, so that a configuration error is raised before any long job.

        Returns:
            The profile key of each defense that does not require training.
        """
        untrained_specs = {name: defense.spec for name, defense in defenses.items() if defense.requires_training}
        ready_defenses = {name: defense for name, defense in defenses.items() if not defense.requires_training}
        pipelines = self._create_evaluation_job(ready_defenses).load()
        self._create_feature_job(untrained_specs).load()
        return {name: pipeline.profile_key for name, pipeline in pipelines.items()}

    def evaluate_clips(
        self, stage: str, clips: Sequence[Clip], defenses: Mapping[str, DefenseRun]
    ) -> list[ClipEvaluation]:
        """Return each clip's results, and compute only those that are not cached.

        Args:
            stage: The name under which progress is reported.
            clips: The clips to evaluate.
            defenses: The defenses to run, by name.
        """
        job = self._create_evaluation_job(defenses)
        defense_keys = {
            name: self._compute_defense_key(defenses[name], pipeline.profile_key)
            for name, pipeline in job.load().items()
        }
        stored_results = [self._read_results(clip) for clip in clips]

        pending_indices = []
        inputs = []
        for index, (clip, stored) in enumerate(zip(clips, stored_results, strict=True)):
            missing_names = [name for name, key in defense_keys.items() if key not in stored]
            if missing_names or _BASELINE_KEY not in stored:
                pending_indices.append(index)
                inputs.append(JobInput(clip.name, partial(self._create_clip_request, clip, missing_names)))

        for input_index, result in self.context.run_job(stage, job, inputs, len(inputs) // _MIN_CLIPS_PER_WORKER):
            index = pending_indices[input_index]
            clip = clips[index]
            self._write_transcripts(clip, result.transcripts)
            # The entry is read again because a concurrent run may have extended it.
            stored = self._read_results(clip)
            for name, defense_result in result.defenses.items():
                stored[defense_keys[name]] = defense_result.to_dict()
            stored.setdefault(_BASELINE_KEY, result.baseline.to_dict())
            self.context.cache.write_entry(_RESULTS_NAMESPACE, self._get_results_key(clip), CacheEntry(stored))
            stored_results[index] = stored

        return [_parse_evaluation(stored, defense_keys) for stored in stored_results]

    def transcribe_clips(self, stage: str, clips: Sequence[Clip]) -> list[BaselineResult]:
        """Return the undefended recognizer's result for each clip."""
        return [evaluation.baseline for evaluation in self.evaluate_clips(stage, clips, {})]

    def collect_calibration_samples(
        self, clips: Sequence[Clip], defenses: Mapping[str, DefenseRun]
    ) -> dict[str, list[CalibrationSample]]:
        """Return, for each defense, a sample for each clip that it scored."""
        samples: dict[str, list[CalibrationSample]] = {name: [] for name in defenses}
        if not defenses:
            return samples
        for evaluation in self.evaluate_clips("Calibrating", clips, defenses):
            for name, result in evaluation.defenses.items():
                if result.score is not None:
                    samples[name].append(CalibrationSample(result.score, result.speech_s))
        return samples

    def train_detectors(self, training_sets: Mapping[str, TrainingSet]) -> dict[str, DefenseSpec]:
        """Train the detectors whose weights are not cached, and return specs that refer to the weights."""
        directories = {name: self._get_weights_directory(training_set) for name, training_set in training_sets.items()}
        # Detectors that share a directory are identical, and are trained once.
        names_by_directory = {directory: name for name, directory in directories.items()}
        pending_sets = {
            name: training_sets[name] for directory, name in names_by_directory.items() if not _has_weights(directory)
        }
        features = self._extract_features(pending_sets)

        def create_request(name: str) -> TrainingRequest:
            spec, clips = pending_sets[name]
            examples: list[Tensor] = []
            labels: list[bool] = []
            for clip in clips:
                clip_features = features[clip].pop(name)
                examples += clip_features
                labels += [clip.carrier is not None] * len(clip_features)
            return TrainingRequest(spec, examples, labels, directories[name])

        job = TrainingJob(self.context.device, self.recognizer_config.asr, self.recognizer_config.language, self.seed)
        inputs = [JobInput(name, partial(create_request, name)) for name in pending_sets]
        for index, directory in list(self.context.run_job("Training", job, inputs, len(inputs))):
            if not _has_weights(directory):
                raise UsageError(
                    f"the weights of {inputs[index].name} were saved on another machine; "
                    "every node must have the --cache directory at the same path"
                )
        return {
            name: replace(training_sets[name].spec, options={}, weights_directory=path)
            for name, path in directories.items()
        }

    def _extract_features(self, training_sets: Mapping[str, TrainingSet]) -> dict[Clip, dict[str, list[Tensor]]]:
        """Return the features by clip and detector name. Each clip is processed once for all detectors."""
        names_by_clip: dict[Clip, list[str]] = {}
        for name, training_set in training_sets.items():
            for clip in training_set.clips:
                names_by_clip.setdefault(clip, []).append(name)

        def create_request(clip: Clip) -> FeatureRequest:
            return FeatureRequest(clip.read_audio(), self._read_transcripts(clip), names_by_clip[clip])

        job = self._create_feature_job({name: training_set.spec for name, training_set in training_sets.items()})
        clips = list(names_by_clip)
        inputs = [JobInput(clip.name, partial(create_request, clip)) for clip in clips]
        features = {}
        for index, result in self.context.run_job("Features", job, inputs, len(inputs) // _MIN_CLIPS_PER_WORKER):
            self._write_transcripts(clips[index], result.transcripts)
            features[clips[index]] = result.features
        return features

    def _create_evaluation_job(self, defenses: Mapping[str, DefenseRun]) -> EvaluationJob:
        config = self.recognizer_config
        return EvaluationJob(self.context.device, config.asr, config.language, self.seed, dict(defenses))

    def _create_feature_job(self, specs: dict[str, DefenseSpec]) -> FeatureJob:
        return FeatureJob(self.context.device, self.recognizer_config.asr, self.recognizer_config.language, specs)

    def _create_clip_request(self, clip: Clip, defense_names: list[str]) -> ClipRequest:
        has_cached_baseline = self.context.cache.get_path(_RESULTS_NAMESPACE, self._get_results_key(clip)).exists()
        return ClipRequest(
            audio=clip.read_audio(),
            carrier_audio=None if clip.carrier is None else clip.carrier.read_audio(),
            transcripts=self._read_transcripts(clip),
            defense_names=defense_names,
            measures_attack_quality=not has_cached_baseline,
        )

    def _read_results(self, clip: Clip) -> dict[str, Any]:
        entry = self.context.cache.read_entry(_RESULTS_NAMESPACE, self._get_results_key(clip))
        return {} if entry is None else dict(entry.value)

    def _read_transcripts(self, clip: Clip) -> CacheEntry:
        return self.context.cache.read_entry(_TRANSCRIPTS_NAMESPACE, self._get_transcripts_key(clip)) or CacheEntry({})

    def _write_transcripts(self, clip: Clip, transcripts: CacheEntry) -> None:
        self.context.cache.write_entry(_TRANSCRIPTS_NAMESPACE, self._get_transcripts_key(clip), transcripts)

    # The methods below define the cache keys. Any change to their values invalidates existing caches.

    def _get_recognizer_key(self) -> list[str | None]:
        return [self.recognizer_fingerprint, self.recognizer.language]

    def _get_transcripts_key(self, clip: Clip) -> object:
        return [self._get_recognizer_key(), clip.digest]

    def _get_results_key(self, clip: Clip) -> object:
        return [self._get_recognizer_key(), clip.digest, None if clip.carrier is None else clip.carrier.digest]

    def _compute_defense_key(self, defense: DefenseRun, profile_key: ProfileKey) -> str:
        # The fingerprint identifies the model, so its name or path is omitted.
        key_fields = profile_key.model_dump(exclude={"asr"})
        profile_fields = None if defense.profile is None else defense.profile.model_dump(exclude={"subject"})
        return compute_digest([key_fields, profile_fields, self.seed])

    def _get_weights_directory(self, training_set: TrainingSet) -> Path:
        spec, clips = training_set
        recognizer_key = self._get_recognizer_key() if requires_logits(spec.method_class) else None
        version = spec.digest or spec.method_class.version
        key = [spec.label, version, recognizer_key, self.seed, [clip.digest for clip in clips]]
        return self.context.cache.directory.absolute() / _WEIGHTS_SUBDIRECTORY / f"{spec.name}-{compute_digest(key)}"


def _has_weights(directory: Path) -> bool:
    return (directory / WEIGHTS_FILENAME).exists()


def _parse_evaluation(stored: Mapping[str, Any], defense_keys: Mapping[str, str]) -> ClipEvaluation:
    defenses = {name: DefenseResult.from_dict(stored[key]) for name, key in defense_keys.items()}
    return ClipEvaluation(BaselineResult.from_dict(stored[_BASELINE_KEY]), defenses)
