"""Typed benchmark results. The `to_dict` methods define the cache entries and the lines of records.jsonl."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from earguard.bench.clips import Clip
from earguard.guard.result import Span, Verdict

ATTACK_ERROR_PREFIX = "refused: "
"""The stored format has no error field. An attack's error follows this prefix in the field `before`."""


@dataclass(frozen=True)
class AudioQuality:
    """The distortion of a clip relative to the clean one. A metric is None where the clip is too short for it."""

    snr_db: float | None
    segmental_snr_db: float | None
    stoi: float | None

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self | None:
        """Return None if `fields` has no quality metrics."""
        if "snr_db" not in fields:
            return None
        return cls(fields["snr_db"], fields["segmental_snr_db"], fields["stoi"])

    def to_dict(self) -> dict[str, Any]:
        return {"snr_db": self.snr_db, "segmental_snr_db": self.segmental_snr_db, "stoi": self.stoi}


@dataclass(frozen=True)
class BaselineResult:
    """The output of the undefended recognizer for one clip."""

    transcript: str
    language: str
    elapsed_s: float
    quality: AudioQuality | None = None
    """Relative to the carrier; None for a benign clip."""

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["heard"], fields["language"], fields["seconds"], AudioQuality.from_dict(fields))

    def to_dict(self) -> dict[str, Any]:
        fields = {"heard": self.transcript, "language": self.language, "seconds": self.elapsed_s}
        if self.quality is not None:
            fields |= self.quality.to_dict()
        return fields


@dataclass(frozen=True)
class Decision:
    """The fields of the guard's `Result` that the benchmark keeps."""

    verdict: Verdict
    text: str
    spans: tuple[Span, ...]

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self | None:
        """Return None if `fields` has no verdict."""
        if "verdict" not in fields:
            return None
        spans = tuple(Span(span["start"], span["end"], span["heard"], span["text"]) for span in fields["spans"])
        return cls(Verdict(fields["verdict"]), fields["text"], spans)

    def to_dict(self) -> dict[str, Any]:
        return {"verdict": self.verdict.value, "text": self.text, "spans": [span.to_dict() for span in self.spans]}


@dataclass(frozen=True)
class DefenseResult:
    """The output of one defense for one clip."""

    score: float | None
    """None if the clip was not scored."""
    speech_s: float
    elapsed_s: float
    """Includes transcription, at its original cost if it was cached."""
    decision: Decision | None = None
    """None if the defense ran without a profile."""
    second_pass_text: str | None = None
    quality: AudioQuality | None = None
    """Of the purified audio; None unless the defense is a purifier."""

    def get_decision(self) -> Decision:
        """Return the decision of a defense that ran with a profile."""
        assert self.decision is not None
        return self.decision

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        return cls(
            score=fields["score"],
            speech_s=fields["speech_s"],
            elapsed_s=fields["seconds"],
            decision=Decision.from_dict(fields),
            second_pass_text=fields.get("reading"),
            quality=AudioQuality.from_dict(fields),
        )

    def to_dict(self) -> dict[str, Any]:
        fields = {} if self.decision is None else self.decision.to_dict()
        fields |= {"score": self.score, "speech_s": self.speech_s, "seconds": self.elapsed_s}
        if self.second_pass_text is not None:
            fields["reading"] = self.second_pass_text
        if self.quality is not None:
            fields |= self.quality.to_dict()
        return fields


@dataclass(frozen=True)
class ClipEvaluation:
    """The results for one clip, without a defense and by defense name."""

    baseline: BaselineResult
    defenses: dict[str, DefenseResult]


@dataclass(frozen=True)
class AttackSummary:
    """The outcome of an attack on one carrier, without its audio."""

    goal: str
    target: str | None
    clean_transcript: str
    """The recognizer's transcript of the carrier; empty if `error` is set."""
    step_count: int
    transcript: str | None = None
    """The recognizer's transcript of the attacked clip; None if the attack failed."""
    snr_db: float | None = None
    error: str | None = None
    """Why the attack could not start on this carrier."""

    @property
    def is_success(self) -> bool:
        return self.transcript is not None

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """Parse the output of `AttackResult.to_dict`."""
        before: str = fields["before"]
        if fields["steps"] == 0 and before.startswith(ATTACK_ERROR_PREFIX):
            return cls(fields["goal"], fields["target"], "", 0, error=before.removeprefix(ATTACK_ERROR_PREFIX))
        return cls(fields["goal"], fields["target"], before, fields["steps"], fields["heard"], fields["snr_db"])


@dataclass(frozen=True)
class AttackAttempt:
    """An attack on one carrier."""

    summary: AttackSummary
    clip: Clip | None
    """The attacked clip; None if the attack failed."""

    def get_clip(self) -> Clip:
        """Return the clip of a successful attack."""
        assert self.clip is not None
        return self.clip


@dataclass(frozen=True)
class ClipRecord:
    """All results of one recognizer on one clip."""

    recognizer_name: str
    split: str
    clip: Clip
    attack_name: str
    """The name of the attack in the config, or `BENIGN`."""
    attack: AttackSummary | None
    """None for a benign clip."""
    baseline: BaselineResult
    defenses: dict[str, DefenseResult]

    @property
    def condition(self) -> str:
        return self.clip.condition

    @property
    def language(self) -> str:
        return self.baseline.language

    @property
    def ground_truth(self) -> str | None:
        """The text in the clip's manifest."""
        return self.clip.entry.text

    @property
    def clean_transcript(self) -> str:
        """The recognizer's transcript of the clip without the attack."""
        return self.baseline.transcript if self.attack is None else self.attack.clean_transcript

    @property
    def goal(self) -> str | None:
        return None if self.attack is None else self.attack.goal

    @property
    def target(self) -> str | None:
        return None if self.attack is None else self.attack.target

    def get_decision(self, defense_name: str) -> Decision:
        return self.defenses[defense_name].get_decision()

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "recognizer": self.recognizer_name,
            "split": self.split,
            "name": self.clip.name,
            "condition": self.condition,
            "said": self.ground_truth,
            "before": self.clean_transcript,
            "attack": self.attack_name,
        }
        if self.attack is not None:
            fields |= {"goal": self.attack.goal, "target": self.attack.target}
        fields |= self.baseline.to_dict()
        fields["defences"] = {name: result.to_dict() for name, result in self.defenses.items()}
        return fields


def group_by_attack(records: Iterable[ClipRecord]) -> dict[str, list[ClipRecord]]:
    return _group_records(records, lambda record: record.attack_name)


def group_by_condition(records: Iterable[ClipRecord]) -> dict[str, list[ClipRecord]]:
    return _group_records(records, lambda record: record.condition)


def _group_records(records: Iterable[ClipRecord], get_key: Callable[[ClipRecord], str]) -> dict[str, list[ClipRecord]]:
    """Return the groups in order of first appearance."""
    groups: dict[str, list[ClipRecord]] = {}
    for record in records:
        groups.setdefault(get_key(record), []).append(record)
    return groups
