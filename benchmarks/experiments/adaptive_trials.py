"""One adaptive attack on one carrier, followed by retries under the defender's seeds, through the result cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict

from benchmarks.data import DEFENDER_SEED, load_model
from benchmarks.experiments.adaptive_baselines import FullCheckDetector, ScoreOnlyDetector
from benchmarks.experiments.adaptive_carriers import select_carriers, select_target
from benchmarks.experiments.adaptive_methods import (
    EarlyAcceptanceAttack,
    GradientFreeAttack,
    GrowingBoundAttack,
    ShortStagedAttack,
)
from earguard import Guard
from earguard.attacks import ATTACKS
from earguard.attacks.adaptive.defended_model import DefendedModel, TargetDefense
from earguard.attacks.base import Attack, Budget, Task
from earguard.attacks.cw import CarliniWagner
from earguard.attacks.harness import run_attack
from earguard.audio import Audio
from earguard.audio.windows import read
from earguard.bench.clips import Clip
from earguard.bench.context import JobInput, RunContext
from earguard.bench.result_cache import CacheEntry
from earguard.detectors import DEFAULT_DETECTOR
from earguard.detectors.spec import DefenseSpec
from earguard.detectors.witness.config import DEFAULT_CONFIG
from earguard.jobs.base import Job, ProgressCallback
from earguard.recognizers.base import Recognizer
from earguard.recognizers.fingerprint import compute_file_fingerprint
from earguard.verifier import DEFAULT_WEIGHTS_PATH

MAX_TRY_COUNT = 20
AUDIO_KEY = "audio"
CACHE_NAMESPACE = "adaptive"

_ATTACKER_SEED = 0
_EXPERIMENT_ATTACKS: dict[str, Callable[[Recognizer, Budget], Attack]] = {
    "short-staged": ShortStagedAttack,
    "growing-bound": GrowingBoundAttack,
    "gradient-free": GradientFreeAttack,
    "early-acceptance": EarlyAcceptanceAttack,
}
_REDUCED_DETECTORS = {"full-check": FullCheckDetector, "score-only": ScoreOnlyDetector}

type DefenseName = Literal["witness", "transcript", "full-check", "score-only", "window", "waveguard"]
"""`transcript` is the default detector on the recognizer's text alone."""


class Scenario(BaseModel):
    """The settings of an attack, apart from its carrier."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str = "whisper-tiny"
    defense: DefenseName = "witness"
    attack: str = "staged"
    goal: Literal["sentence", "word", "mute"] = "word"
    snr_db: float
    steps: int = 200
    source_verifier: Path | None = None
    """Other verifier weights on which the attack is optimized, to test its transfer."""


class Trial(NamedTuple):
    scenario: Scenario
    carrier: Clip
    target: str | None

    def load_item(self) -> tuple[Scenario, Audio, str | None]:
        return self.scenario, self.carrier.read_audio(), self.target

    def create_cache_key(self) -> object:
        detector_key = [DEFAULT_CONFIG.compute_digest(), _get_verifier_fingerprint(DEFAULT_WEIGHTS_PATH)]
        scenario_key = self.scenario.model_dump(exclude={"source_verifier"})
        if self.scenario.source_verifier is not None:
            scenario_key["source_verifier"] = _get_verifier_fingerprint(self.scenario.source_verifier)
        return [*detector_key, scenario_key, self.carrier.digest, self.target]


class TrialRecord(TypedDict):
    is_eligible: bool
    """Whether `cw` succeeds on the unguarded recognizer with the same budget. Otherwise no adaptive attack runs."""
    before: str
    target: str | None
    steps: int
    snr_db: float | None
    first_success: int | None
    """The 1-based number of the first try that evaded the defense."""


@dataclass(frozen=True, eq=False)
class TrialJob(Job):
    """Maps the item of a `Trial` to a `TrialRecord`, with the best adversarial clip if there is one."""

    def load(self) -> None:
        """Each scenario loads its own models."""

    def __call__(self, item: tuple[Scenario, Audio, str | None], on_progress: ProgressCallback) -> CacheEntry:
        scenario, carrier, target = item
        recognizer = load_model(scenario.model, self.device)
        budget = Budget(scenario.snr_db, scenario.steps)
        rng = np.random.default_rng(_ATTACKER_SEED)
        attack_carrier = partial(run_attack, recognizer=recognizer, carrier=carrier, goal=scenario.goal, rng=rng)
        baseline = attack_carrier(CarliniWagner(recognizer, budget), target=target)
        record = TrialRecord(
            is_eligible=baseline.success,
            before=baseline.before,
            target=baseline.target,
            steps=0,
            snr_db=None,
            first_success=None,
        )
        if not baseline.success:
            return CacheEntry(record)

        source_model = load_defended_model(scenario.model, scenario.defense, scenario.source_verifier, self.device)
        attack_class = _EXPERIMENT_ATTACKS.get(scenario.attack) or ATTACKS.load(scenario.attack)
        result = attack_carrier(
            attack_class(source_model, budget),
            target=baseline.target,
            against=source_model,
            settle=attack_class is not GrowingBoundAttack,
            on_step=lambda step: on_progress(f"step {step}"),
        )
        record["steps"] = result.steps
        if result.wav is None:
            return CacheEntry(record)

        clip = read(result.wav)
        task = Task(carrier, recognizer.transcribe([carrier])[0], result.target)
        model = load_defended_model(scenario.model, scenario.defense, None, self.device)
        record["snr_db"] = result.snr_db
        record["first_success"] = find_first_success(model, clip, task)
        return CacheEntry(record, {AUDIO_KEY: torch.tensor(clip)})


def find_first_success(model: DefendedModel, clip: Audio, task: Task) -> int | None:
    """Return the 1-based number of the first try in which `clip` evades the defense. Each try has another seed."""
    for try_index in range(MAX_TRY_COUNT):
        if model.evades_with_seed(clip, task, DEFENDER_SEED + try_index):
            return try_index + 1
    return None


def list_trials(split: str, scenario: Scenario, carrier_count: int) -> list[Trial]:
    carriers = select_carriers(split, carrier_count)
    return [Trial(scenario, carrier, select_target(scenario.goal, index)) for index, carrier in enumerate(carriers)]


def run_trials(context: RunContext, trials: Sequence[Trial]) -> list[CacheEntry]:
    """Return the result of each trial, through the cache and the workers."""
    cache = context.cache
    pending = [trial for trial in trials if cache.read_entry(CACHE_NAMESPACE, trial.create_cache_key()) is None]
    inputs = [JobInput(trial.carrier.name, trial.load_item) for trial in pending]
    for index, result in context.run_job("Attacking", TrialJob(context.device), inputs, len(inputs)):
        cache.write_entry(CACHE_NAMESPACE, pending[index].create_cache_key(), result)
    entries = [cache.read_entry(CACHE_NAMESPACE, trial.create_cache_key()) for trial in trials]
    return [entry for entry in entries if entry is not None]


@cache
def load_defended_model(model: str, defense: DefenseName, verifier: Path | None, device: str | None) -> DefendedModel:
    """Return the recognizer with a defense. A variant of the default detector keeps its built-in profile."""
    recognizer = load_model(model, device)
    is_external = defense == "transcript"
    if defense in _REDUCED_DETECTORS:
        spec = DefenseSpec.parse(_REDUCED_DETECTORS[defense])
    elif verifier is not None:
        spec = DefenseSpec.parse(f"{DEFAULT_DETECTOR}:verifier={verifier}")
    else:
        target_defense = TargetDefense(DEFAULT_DETECTOR if is_external else defense, None, is_external)
        return DefendedModel(recognizer, [target_defense], device, _ATTACKER_SEED)

    pipeline = Guard(recognizer, detector=spec, device=device, seed=0).get_pipeline(external_transcript=is_external)
    default_profile = Guard(recognizer, device=device, seed=0).load(given=is_external)
    profile = default_profile.model_copy(update={"subject": pipeline.profile_key})
    return DefendedModel(recognizer, [TargetDefense(spec, profile, is_external)], device, _ATTACKER_SEED)


@cache
def _get_verifier_fingerprint(path: Path) -> str:
    return compute_file_fingerprint([path])
