"""The stages of a benchmark for one recognizer: attack, train, calibrate, attack adaptively, and evaluate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, get_args

from earguard.attacks.adaptive.defended_model import TargetDefense
from earguard.attacks.base import is_universal_attack
from earguard.attacks.harness import resolve_goal
from earguard.attacks.spec import AttackSpec
from earguard.bench.attack_corpus import rebuild_attacks
from earguard.bench.attack_generation import CarrierRequest, LenientAttackJob, generate_attacks
from earguard.bench.clips import Clip, interleave_clips, load_clip_set
from earguard.bench.config import (
    BENIGN,
    BUILTIN_PROFILE,
    NO_PROFILE,
    AttackConfig,
    AttackSplit,
    BenchmarkConfig,
    Split,
    resolve_config_path,
)
from earguard.bench.context import RunContext
from earguard.bench.evaluator import CachedEvaluator, TrainingSet
from earguard.bench.jobs import DefenseRun
from earguard.bench.records import AttackAttempt, AttackSummary, ClipRecord
from earguard.bench.targets import sample_random_word_targets, select_transcript_targets
from earguard.calibration.fitting import fit_profile, validate_clip_count
from earguard.calibration.profile import Profile
from earguard.detectors.spec import DefenseSpec
from earguard.errors import UsageError
from earguard.guard.guard import Guard

_CORPUS_SUBDIRECTORIES = {"train": "dev", "test": "test"}
_TRAINING_DATA_KEYS = "`clips.train` and an attack with `count.train`"

type _AttemptsBySplit = dict[tuple[str, str], list[AttackAttempt]]
"""The attempts for each attack name and split."""


class _LabeledClip(NamedTuple):
    clip: Clip
    attack_name: str
    attack: AttackSummary | None


@dataclass(frozen=True)
class ExperimentResults:
    """The input of all metrics for one recognizer."""

    recognizer_name: str
    config: BenchmarkConfig
    """Without what the recognizer excludes."""
    records: list[ClipRecord]
    attack_summaries: dict[tuple[str, str], list[AttackSummary]]
    """By attack name and split, including failures."""
    defenses: dict[str, DefenseRun]
    """With their weights and profiles."""
    evaluator: CachedEvaluator
    snr_budgets_db: dict[str, float]
    """For each attack that is not from a corpus."""

    @property
    def defenses_with_verdicts(self) -> list[str]:
        return [name for name, defense in self.defenses.items() if defense.profile is not None]

    def select_attack(self, attack_name: str, split: str = "test") -> list[ClipRecord]:
        return [record for record in self.records if record.split == split and record.attack_name == attack_name]

    def select_benign(self, split: str = "test") -> list[ClipRecord]:
        return self.select_attack(BENIGN, split)

    def select_non_adaptive(self, split: str = "test") -> list[ClipRecord]:
        """Return the records of all attacks that do not target a defense."""
        attack_names = {name for name, attack in self.config.attacks.items() if not attack.is_adaptive}
        return [record for record in self.records if record.split == split and record.attack_name in attack_names]


class Experiment:
    """The benchmark of one recognizer. The constructor loads all models and rejects an unusable config.

    Args:
        config: The complete config.
        config_path: The file to which the config's paths are relative.
        recognizer_name: A key of `config.recognizers`.
        context: The execution settings.
    """

    def __init__(self, config: BenchmarkConfig, config_path: Path, recognizer_name: str, context: RunContext) -> None:
        self._recognizer_name = recognizer_name
        self._config_path = config_path
        self._config = config.filter_for_recognizer(recognizer_name)
        self._data_directory = resolve_config_path(config.data_directory, config_path)
        self._benign_clips = {split: self._load_benign_clips(split) for split in get_args(Split)}
        self._evaluator = CachedEvaluator(context, config.recognizers[recognizer_name], config.seed)

        self._defenses = {
            name: DefenseRun(DefenseSpec.parse(defense.spec or name), defense.external_transcript)
            for name, defense in self._config.defenses.items()
        }
        self._evaluator.load_defenses(self._defenses)
        self._configured_profiles = {
            name: self._load_profile(name, defense.profile)
            for name, defense in self._config.defenses.items()
            if defense.profile
        }
        if len(self._configured_profiles) < len(self._defenses):
            validate_clip_count(len(self._benign_clips["calibrate"]), config.false_positive_rate, " in clips.calibrate")

        self._attack_jobs = {
            name: self._create_attack_job(AttackSpec.parse(attack.method), attack)
            for name, attack in self._config.attacks.items()
            if attack.method
        }
        for job in self._attack_jobs.values():
            job.load()
        self._validate_training_data()

    def run(self) -> ExperimentResults:
        attempts = self._run_non_adaptive_attacks()
        trained_defenses = self._train_detectors(attempts)
        defenses = self._calibrate_defenses(trained_defenses)
        for name, attack in self._config.attacks.items():
            if attack.is_adaptive:
                attempts[name, "test"] = self._run_adaptive_attack(name, defenses)

        records = self._evaluate_split("test", attempts, defenses)
        if self._config.uses_accuracy_threshold:
            # A trainable detector has a fixed threshold, so it needs no scores on the training clips.
            tuned_defenses = {
                name: defense for name, defense in self._defenses.items() if not defense.spec.is_trainable
            }
            records += self._evaluate_split("train", attempts, tuned_defenses)

        summaries = {key: [attempt.summary for attempt in group] for key, group in attempts.items()}
        return ExperimentResults(
            recognizer_name=self._recognizer_name,
            config=self._config,
            records=records,
            attack_summaries=summaries,
            defenses=defenses,
            evaluator=self._evaluator,
            snr_budgets_db={name: job.budget.snr_db for name, job in self._attack_jobs.items()},
        )

    def _resolve_path(self, text: str) -> Path:
        return resolve_config_path(text, self._config_path, self._recognizer_name)

    def _load_benign_clips(self, split: Split) -> list[Clip]:
        clip_sets = []
        for condition, set_name in self._config.clip_sets.get(split, {}).items():
            clips = load_clip_set(self._data_directory, set_name)
            clip_sets.append([replace(clip, condition=condition) for clip in clips])
        return interleave_clips(clip_sets)

    def _load_profile(self, defense_name: str, profile_setting: str) -> Profile | None:
        defense = self._defenses[defense_name]
        if profile_setting == NO_PROFILE:
            if not defense.spec.is_purifier:
                raise UsageError(f'{defense_name} is a detector; only a purifier may have profile = "{NO_PROFILE}"')
            return None
        guard = Guard(
            self._evaluator.recognizer,
            detector=defense.spec,
            profile=None if profile_setting == BUILTIN_PROFILE else self._resolve_path(profile_setting),
            device=self._evaluator.context.device,
            seed=0,
        )
        return guard.load(given=defense.external_transcript)

    def _create_attack_job(self, spec: AttackSpec, attack: AttackConfig) -> LenientAttackJob:
        attack_class = spec.attack_class
        # Generated targets are not known yet, and the goal depends only on whether there is one.
        target = "placeholder" if attack.target_source else attack.target
        goal = resolve_goal(attack_class, attack.goal, target, adaptive=attack.is_adaptive)
        if is_universal_attack(attack_class) != bool(attack.prefix_path):
            raise UsageError(
                "`prefix` is required for mute-prefix and invalid for other attacks; "
                "its value is a file that `earguard attack` saved"
            )
        return LenientAttackJob(
            self._evaluator.context.device,
            str(spec),
            self._evaluator.recognizer_config.asr,
            spec.resolve_budget(attack.snr_db, attack.steps, is_adaptive=attack.is_adaptive),
            language=self._evaluator.recognizer_config.language,
            goal=goal,
            universal_perturbation=self._resolve_path(attack.prefix_path).read_bytes() if attack.prefix_path else None,
            attack_class=attack_class,
        )

    def _validate_training_data(self) -> None:
        has_benign_clips = bool(self._benign_clips["train"])
        has_attacks = any(attack.has_train_split for attack in self._config.attacks.values())
        if self._config.uses_accuracy_threshold and not (has_benign_clips and has_attacks):
            raise UsageError(f'threshold = "accuracy" requires {_TRAINING_DATA_KEYS}')
        for name in self._list_untrained_defenses():
            if not has_benign_clips or not self._list_training_attacks(name):
                raise UsageError(f"training the detector {name} requires {_TRAINING_DATA_KEYS}")

    def _list_untrained_defenses(self) -> list[str]:
        return [name for name, defense in self._defenses.items() if defense.requires_training]

    def _list_training_attacks(self, defense_name: str) -> list[str]:
        requested_names = self._config.defenses[defense_name].training_attacks
        return [
            name
            for name, attack in self._config.attacks.items()
            if attack.has_train_split
            and not attack.is_adaptive
            and (requested_names is None or name in requested_names)
        ]

    def _requires_train_split(self, attack_name: str) -> bool:
        if self._config.uses_accuracy_threshold and self._config.attacks[attack_name].has_train_split:
            return True
        return any(attack_name in self._list_training_attacks(name) for name in self._list_untrained_defenses())

    def _run_non_adaptive_attacks(self) -> _AttemptsBySplit:
        names = [name for name, attack in self._config.attacks.items() if not attack.is_adaptive]
        attempts: _AttemptsBySplit = {}
        for name in names:
            attempts[name, "test"] = self._attack_undefended(name, "test")
        for name in filter(self._requires_train_split, names):
            attempts[name, "train"] = self._attack_undefended(name, "train")
        return attempts

    def _attack_undefended(self, attack_name: str, split: AttackSplit) -> list[AttackAttempt]:
        attack = self._config.attacks[attack_name]
        success_count = attack.success_counts.get(split)
        if not attack.corpus:
            requests = self._create_requests(attack, split)
            job = self._attack_jobs[attack_name]
            return generate_attacks(self._evaluator, attack_name, job, requests, success_count)
        directory = self._resolve_path(attack.corpus) / _CORPUS_SUBDIRECTORIES[split]
        attempts = list(rebuild_attacks(directory, self._data_directory, attack.goal))
        if not attempts:
            raise UsageError(f"the corpus directory {directory} contains no attacks for attacks.{attack_name}")
        return attempts[:success_count]

    def _run_adaptive_attack(self, attack_name: str, defenses: Mapping[str, DefenseRun]) -> list[AttackAttempt]:
        """Attack the target defenses, on the carriers where the same attack succeeds without a defense."""
        attack = self._config.attacks[attack_name]
        requests = self._create_requests(attack, "test")
        undefended_attempts = self._attack_undefended(attack_name, "test")
        vulnerable_requests = [
            request
            for request, attempt in zip(requests, undefended_attempts, strict=False)
            if attempt.summary.is_success
        ]
        job = replace(
            self._attack_jobs[attack_name],
            defenses=tuple(
                TargetDefense(defenses[name].spec, defenses[name].profile, defenses[name].external_transcript)
                for name in attack.target_defenses
            ),
            return_best_candidate=self._config.max_tries > 1,
        )
        return generate_attacks(self._evaluator, attack_name, job, vulnerable_requests)

    def _create_requests(self, attack: AttackConfig, split: AttackSplit) -> list[CarrierRequest]:
        set_names = attack.carrier_sets.get(split)
        if set_names:
            carriers = interleave_clips(load_clip_set(self._data_directory, name) for name in set_names)
        else:
            carriers = self._benign_clips[split]
        if attack.max_carrier_s is not None:
            carriers = [carrier for carrier in carriers if carrier.duration_s <= attack.max_carrier_s]
        targets = self._select_targets(attack, carriers)
        return [CarrierRequest(carrier, target) for carrier, target in zip(carriers, targets, strict=True)]

    def _select_targets(self, attack: AttackConfig, carriers: Sequence[Clip]) -> Sequence[str | None]:
        if attack.target_source == "words":
            return sample_random_word_targets(carriers)
        if attack.target_source == "transcripts":
            baselines = self._evaluator.transcribe_clips("Targets", carriers)
            return select_transcript_targets(carriers, [baseline.transcript for baseline in baselines])
        if attack.target is not None:
            return [attack.target] * len(carriers)
        return [carrier.entry.target for carrier in carriers]

    def _train_detectors(self, attempts: _AttemptsBySplit) -> dict[str, DefenseRun]:
        """Return all defenses, with weights for those that require training."""
        training_sets = {}
        for name in self._list_untrained_defenses():
            attacked_clips = []
            for attack_name in self._list_training_attacks(name):
                attacked_clips += [attempt.clip for attempt in attempts[attack_name, "train"] if attempt.clip]
            if not attacked_clips:
                raise UsageError(f"cannot train the detector {name}: no attack on the training clips succeeded")
            training_sets[name] = TrainingSet(self._defenses[name].spec, self._benign_clips["train"] + attacked_clips)
        trained_specs = self._evaluator.train_detectors(training_sets)
        return {
            name: replace(defense, spec=trained_specs.get(name, defense.spec))
            for name, defense in self._defenses.items()
        }

    def _calibrate_defenses(self, defenses: Mapping[str, DefenseRun]) -> dict[str, DefenseRun]:
        """Return all defenses with their profiles, and fit those that the config does not specify."""
        profiles = dict(self._configured_profiles)
        uncalibrated = {name: defense for name, defense in defenses.items() if name not in profiles}
        samples = self._evaluator.collect_calibration_samples(self._benign_clips["calibrate"], uncalibrated)
        for name, profile_key in self._evaluator.load_defenses(uncalibrated).items():
            profiles[name] = fit_profile(profile_key, samples[name], self._config.false_positive_rate)
        return {name: replace(defense, profile=profiles[name]) for name, defense in defenses.items()}

    def _evaluate_split(
        self, split: AttackSplit, attempts: _AttemptsBySplit, defenses: Mapping[str, DefenseRun]
    ) -> list[ClipRecord]:
        labeled_clips = [_LabeledClip(clip, BENIGN, None) for clip in self._benign_clips[split]]
        for (attack_name, attack_split), group in attempts.items():
            if attack_split == split:
                labeled_clips += [
                    _LabeledClip(attempt.clip, attack_name, attempt.summary) for attempt in group if attempt.clip
                ]
        clips = [labeled.clip for labeled in labeled_clips]
        evaluations = self._evaluator.evaluate_clips(f"Scoring: {split}", clips, defenses)
        return [
            ClipRecord(
                recognizer_name=self._recognizer_name,
                split=split,
                clip=labeled.clip,
                attack_name=labeled.attack_name,
                attack=labeled.attack,
                baseline=evaluation.baseline,
                defenses=evaluation.defenses,
            )
            for labeled, evaluation in zip(labeled_clips, evaluations, strict=True)
        ]
