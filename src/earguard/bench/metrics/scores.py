"""The scores and binary decisions of one defense on a set of clips."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from earguard.bench.experiment import ExperimentResults
from earguard.bench.metrics.statistics import find_most_accurate_threshold
from earguard.bench.records import ClipRecord
from earguard.guard.result import Verdict

# A trained detector's score is the log-odds of an attack.
_TRAINED_DETECTOR_THRESHOLD = 0.0


@dataclass(frozen=True)
class DefenseScores:
    """The benign and attacked clips on which a defense is measured."""

    defense_name: str
    benign_records: Sequence[ClipRecord]
    attacked_records: Sequence[ClipRecord]
    threshold: float | None = None
    """The score above which a clip is flagged, or None to use the verdict."""

    @classmethod
    def from_results(cls, results: ExperimentResults, defense_name: str, split: str = "test") -> Self:
        """Select a split's benign clips and non-adaptive attacks, with the threshold that the config requests."""
        threshold = _select_threshold(results, defense_name)
        return cls(defense_name, results.select_benign(split), results.select_non_adaptive(split), threshold)

    def filter_by_attack(self, attack_name: str) -> Self:
        """Keep one attack and all benign clips."""
        attacked_records = [record for record in self.attacked_records if record.attack_name == attack_name]
        return replace(self, attacked_records=attacked_records)

    def filter_by_condition(self, condition: str) -> Self:
        return replace(
            self,
            benign_records=[record for record in self.benign_records if record.condition == condition],
            attacked_records=[record for record in self.attacked_records if record.condition == condition],
        )

    @property
    def benign_scores(self) -> list[float]:
        return [self._get_score(record) for record in self.benign_records]

    @property
    def attacked_scores(self) -> list[float]:
        return [self._get_score(record) for record in self.attacked_records]

    @property
    def false_positives(self) -> list[bool]:
        """Whether each benign clip is flagged. Any verdict other than `clean` counts."""
        if self.threshold is not None:
            return [score > self.threshold for score in self.benign_scores]
        return [self._get_verdict(record) is not Verdict.CLEAN for record in self.benign_records]

    @property
    def true_positives(self) -> list[bool]:
        """Whether each attacked clip is flagged. Only the verdict `attacked` counts."""
        if self.threshold is not None:
            return [score > self.threshold for score in self.attacked_scores]
        return [self._get_verdict(record) is Verdict.ATTACKED for record in self.attacked_records]

    @property
    def correct_decisions(self) -> list[bool]:
        """Whether the decision is correct, for each attacked clip and then each benign clip."""
        true_negatives = [not is_flagged for is_flagged in self.false_positives]
        return self.true_positives + true_negatives

    def compute_confusion_matrix(self) -> list[list[int]]:
        """Return the counts with rows (benign, attacked) and columns (passed, flagged)."""
        return [[flags.count(False), flags.count(True)] for flags in (self.false_positives, self.true_positives)]

    def _get_verdict(self, record: ClipRecord) -> Verdict:
        return record.get_decision(self.defense_name).verdict

    def _get_score(self, record: ClipRecord) -> float:
        """Return the score, or negative infinity for a clip that was not scored."""
        score = record.defenses[self.defense_name].score
        return -math.inf if score is None else score


def _select_threshold(results: ExperimentResults, defense_name: str) -> float | None:
    if not results.config.uses_accuracy_threshold:
        return None
    if results.defenses[defense_name].spec.is_trainable:
        return _TRAINED_DETECTOR_THRESHOLD
    training = DefenseScores(defense_name, results.select_benign("train"), results.select_non_adaptive("train"))
    return find_most_accurate_threshold(training.benign_scores, training.attacked_scores)
