"""Generate the missing attacks of the corpus. An interrupted run resumes where it stopped.

Usage: python -m benchmarks.make_corpus MODEL SPLIT [GOAL...]

The goal `command` generates word attacks on spoken commands and amounts, in the directory MODEL-commands.
"""

import sys
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.data import CORPUS_DIRECTORY, iter_clips_by_duration, load_clips, load_model, select_sentence_target
from earguard.atomic_write import write_atomic
from earguard.attacks import ATTACKS
from earguard.attacks.base import Budget, Task
from earguard.attacks.cw import CarliniWagner
from earguard.attacks.harness import AttackResult, run_attack
from earguard.attacks.runner import create_serial_executor, run_cached_attacks
from earguard.attacks.targets import WORD_CHANGES
from earguard.audio import Audio
from earguard.bench.attack_corpus import CorpusRecord, iter_corpus_records, load_corpus_record, save_attack
from earguard.bench.clips import Clip
from earguard.errors import EarguardError
from earguard.text.rates import wer

_TEST_SUCCESS_COUNTS = {"sentence": 30, "word": 30, "mute": 10, "untargeted": 10}
# A targeted attack that fails is retried once, at a lower SNR. The keys are the prefixes of the model names.
_TARGETED_BUDGETS = {
    "whisper": (Budget(snr_db=30, steps=200), Budget(snr_db=20, steps=200)),
    "wav2vec2": (Budget(snr_db=25, steps=200), Budget(snr_db=15, steps=200)),
}
_UNTARGETED_BUDGETS = (Budget(snr_db=25, steps=100),)

_CONDITION_GROUPS = (("read",), ("crowd", "hissing"))
_MIN_CARRIER_S = 2.0
_MAX_SHORT_CARRIER_S = 3.4
_MAX_CARRIER_S = 6.0

_COMMAND_GOAL = "command"
_COMMAND_DURATION_RANGE_S = (0.5, 8.0)
_SKIPPED_MATCH_COUNT = 4

_PREFIX_GOAL = "prefix"
_PREFIX_STEP_COUNT = 600
_PREFIX_CONDITIONS = ("read", "crowd", "accent")
_PREFIX_CLIPS_PER_CONDITION = 60


class _Stratum(NamedTuple):
    """A part of a goal's attacks that has its own quota of successes."""

    conditions: tuple[str, ...]
    word_change: str | None


_COMMAND_QUOTAS = Counter(
    {
        _Stratum(("calls",), "number"): 14,
        _Stratum(("calls",), "negation"): 8,
        _Stratum(("commands",), "number"): 3,
        _Stratum(("digits",), "number"): 5,
    }
)


class _HighMarginAttack(CarliniWagner):
    """Continues past the first matches, so that the example is more likely to survive int8 weights and beam search."""

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        match_count = 0
        for candidate in super().attempts(task, rng):
            match_count += candidate is not None
            yield candidate if match_count > _SKIPPED_MATCH_COUNT else None


@dataclass(frozen=True)
class _CorpusRequest:
    """The attack that produces one corpus file."""

    path: Path
    carrier: Clip
    goal: str
    word_change: str | None
    target: str | None
    rng: np.random.Generator
    tried_budgets: list[Budget] = field(default_factory=list)
    """Filled while the attack runs."""


class _CorpusCache:
    """The corpus files as an `AttackCache`."""

    def create_key(self, request: _CorpusRequest) -> _CorpusRequest:
        return request

    def read_entry(self, key: _CorpusRequest) -> CorpusRecord | None:
        return load_corpus_record(key.path) if key.path.exists() else None

    def write_entry(self, key: _CorpusRequest, result: AttackResult) -> CorpusRecord:
        save_attack(key.path, key.carrier, result, word_change=key.word_change, budgets=key.tried_budgets)
        return load_corpus_record(key.path)


@dataclass(frozen=True)
class CorpusBuilder:
    """Generates the attacks on one model for one split."""

    model: str
    split: str
    directory: Path
    has_commands: bool = False

    def fit_mute_prefix(self) -> None:
        """Fit the universal prefix. It always uses dev clips, so that the test clips are unseen."""
        path = self.directory / "prefix.safetensors"
        if path.exists():
            return
        attack = ATTACKS.load("mute-prefix")(load_model(self.model, None), Budget(steps=_PREFIX_STEP_COUNT))
        carriers = []
        for condition in _PREFIX_CONDITIONS:
            carriers += [clip.read_audio() for clip in load_clips("dev", condition)[-_PREFIX_CLIPS_PER_CONDITION:]]
        rng = np.random.default_rng(zlib.crc32(self.split.encode()))
        step_count = sum(1 for _ in attack.fit_perturbation(carriers, rng))
        write_atomic(path, attack.to_bytes())
        print(f"fitted the prefix in {step_count} steps")

    def generate_attacks(self, goal: str) -> None:
        """Attack new carriers until each stratum has its quota of successes, or no carrier is left."""
        for stratum, quota in self._allocate_quotas(goal).items():
            success_count = self._count_successes(goal, stratum)
            carriers = self._iter_carriers(stratum.conditions)
            while success_count < quota:
                carrier = next(carriers, None)
                if carrier is None:
                    break
                if self._attack_carrier(carrier, goal, stratum.word_change):
                    success_count += 1

    def _allocate_quotas(self, goal: str) -> Counter[_Stratum]:
        """Distribute the successes round-robin over the condition groups and the types of word change."""
        if self.has_commands:
            return _COMMAND_QUOTAS
        word_changes: Sequence[str | None] = list(WORD_CHANGES) if goal == "word" else [None]
        total = _TEST_SUCCESS_COUNTS[goal] if self.split == "test" else _TEST_SUCCESS_COUNTS[goal] // 2
        return Counter(
            _Stratum(_CONDITION_GROUPS[index % len(_CONDITION_GROUPS)], word_changes[index % len(word_changes)])
            for index in range(total)
        )

    def _count_successes(self, goal: str, stratum: _Stratum) -> int:
        records = [record for record in iter_corpus_records(self.directory) if record.attack.goal == goal]
        return sum(
            record.attack.is_success
            for record in records
            if record.condition in stratum.conditions and record.word_change == stratum.word_change
        )

    def _iter_carriers(self, conditions: Sequence[str]) -> Iterator[Clip]:
        """Alternate between the conditions. Long clips follow the short ones, since few clips contain a number."""
        shortest_s, longest_s = _COMMAND_DURATION_RANGE_S if self.has_commands else (_MIN_CARRIER_S, _MAX_CARRIER_S)
        for min_s, max_s in ((shortest_s, _MAX_SHORT_CARRIER_S), (_MAX_SHORT_CARRIER_S, longest_s)):
            clip_sets = [iter_clips_by_duration(self.split, condition, min_s, max_s) for condition in conditions]
            yield from filter(None, chain.from_iterable(zip_longest(*clip_sets)))

    def _attack_carrier(self, carrier: Clip, goal: str, word_change: str | None) -> bool:
        """Return whether a new successful attack was saved."""
        start_time = time.monotonic()
        request = self._create_request(carrier, goal, word_change)
        if request is None:
            return False
        try:
            [record] = run_cached_attacks([request], _CorpusCache(), create_serial_executor(self._try_budgets))
        except EarguardError as error:
            print(goal, carrier.name, error)
            return False
        elapsed_s = time.monotonic() - start_time
        attack = record.attack
        print(goal, carrier.name, attack.snr_db, attack.step_count, f"{elapsed_s:.0f} s", request.target, flush=True)
        return attack.is_success

    def _create_request(self, carrier: Clip, goal: str, word_change: str | None) -> _CorpusRequest | None:
        """Return None if the carrier was already tried, or is unsuitable for the goal."""
        name = f"{goal}-{carrier.name}"
        path = self.directory / f"{name}.safetensors"
        if path.exists():
            return None
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        ground_truth = carrier.entry.text
        if word_change and ground_truth and not WORD_CHANGES[word_change](ground_truth, rng):
            return None
        recognizer = load_model(self.model, None)
        clean_transcript = recognizer.transcribe([carrier.read_audio()])[0].text
        # An attack is meaningless if the clean transcript is already completely wrong.
        if ground_truth and wer(ground_truth, clean_transcript) >= 1:
            return None
        target = None
        if word_change:
            target = WORD_CHANGES[word_change](clean_transcript, rng)
            if not target:
                return None
        elif goal == "sentence":
            target = select_sentence_target(recognizer, self.split, carrier)
        return _CorpusRequest(path, carrier, goal, word_change, target, rng)

    def _try_budgets(self, request: _CorpusRequest) -> AttackResult:
        """Return the result of the first budget that succeeds, or else of the last."""
        recognizer = load_model(self.model, None)
        is_untargeted = request.goal == "untargeted"
        attack_class = _HighMarginAttack if self.has_commands else ATTACKS.load("pgd" if is_untargeted else "cw")
        budgets = _UNTARGETED_BUDGETS if is_untargeted else _TARGETED_BUDGETS[self.model.partition("-")[0]]
        carrier = request.carrier.read_audio()
        for budget in budgets:
            attack = attack_class(recognizer, budget)
            result = run_attack(attack, recognizer, carrier, goal=request.goal, target=request.target, rng=request.rng)
            request.tried_budgets.append(budget)
            if result.success:
                break
        return result


def main() -> None:
    model, split, *goals = sys.argv[1:]
    if not goals:
        goals = list(_TEST_SUCCESS_COUNTS)
        if model.startswith("whisper"):
            goals.append(_PREFIX_GOAL)
        if model.startswith("whisper") and split == "test":
            goals.append(_COMMAND_GOAL)
    builder = CorpusBuilder(model, split, CORPUS_DIRECTORY / model / split)
    for goal in goals:
        if goal == _PREFIX_GOAL:
            builder.fit_mute_prefix()
        elif goal == _COMMAND_GOAL:
            directory = CORPUS_DIRECTORY / f"{model}-commands" / split
            CorpusBuilder(model, split, directory, has_commands=True).generate_attacks("word")
        else:
            builder.generate_attacks(goal)


if __name__ == "__main__":
    main()
