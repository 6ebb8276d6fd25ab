"""The schema of a benchmark's TOML file. A field's alias, or else its name, is its public TOML key.

A config that is built in Python may hold a resolved object wherever a file has the name of a recognizer, an attack or a
defense. Such an object is serialized as its name.
"""

import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from earguard.attacks.spec import AttackSpec
from earguard.calibration import DEFAULT_FALSE_POSITIVE_RATE
from earguard.detectors.spec import DefenseSpec
from earguard.errors import UsageError
from earguard.recognizers.base import Recognizer
from earguard.recognizers.resolution import get_recognizer_name

Split = Literal["train", "calibrate", "test"]
AttackSplit = Literal["train", "test"]

BENIGN = "benign"
"""The attack name under which clips without an attack are reported."""
BUILTIN_PROFILE = "shipped"
NO_PROFILE = "none"

# Names become part of file names.
_SafeName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
_ENVIRONMENT_VARIABLE_PATTERN = re.compile(r"\$\{?(\w+)")


def _create_name_validator(object_type: type) -> PlainValidator:
    """Accept a string or an `object_type`. Pydantic's own union would add the member types to the key of an error."""

    def validate_name(value: object) -> object:
        if not isinstance(value, str | object_type):
            raise ValueError("Input should be a valid string")
        return value

    return PlainValidator(validate_name)


_RecognizerName = Annotated[str | Recognizer, _create_name_validator(Recognizer), PlainSerializer(get_recognizer_name)]
_AttackName = Annotated[str | AttackSpec, _create_name_validator(AttackSpec), PlainSerializer(str, str)]
_DefenseName = Annotated[str | DefenseSpec, _create_name_validator(DefenseSpec), PlainSerializer(str, str)]


class _ConfigSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class RecognizerConfig(_ConfigSection):
    """A `recognizers.NAME` section."""

    asr: _RecognizerName
    language: str | None = None
    excluded_names: list[str] = Field(default=[], alias="without")
    """The conditions, attacks and defenses that do not apply to this recognizer."""


class AttackConfig(_ConfigSection):
    """An `attacks.NAME` section."""

    method: _AttackName | None = Field(default=None, alias="with")
    corpus: str | None = None
    """An alternative to `with`: a directory of stored attacks, with `dev` for the train split and `test`."""
    goal: str | None = None
    target: str | None = None
    target_source: Literal["words", "transcripts"] | None = Field(default=None, alias="targets")
    snr_db: float | None = None
    steps: PositiveInt | None = None
    prefix_path: str | None = Field(default=None, alias="prefix")
    target_defenses: list[str] = Field(default=[], alias="against")
    success_counts: dict[AttackSplit, PositiveInt] = Field(default={}, alias="count")
    """The number of successes at which to stop. By default every test carrier is attacked."""
    carrier_sets: dict[AttackSplit, list[str]] = Field(default={}, alias="carriers")
    """The clip sets to attack. The default is the split's benign clips."""
    max_carrier_s: PositiveFloat | None = Field(default=None, alias="longest_s")

    @property
    def is_adaptive(self) -> bool:
        return bool(self.target_defenses)

    @property
    def has_train_split(self) -> bool:
        return bool(self.corpus) or "train" in self.success_counts

    @model_validator(mode="after")
    def _validate_exclusive_keys(self) -> Self:
        if (self.method is None) == (self.corpus is None):
            raise ValueError("an attack requires exactly one of `with` and `corpus`")
        if self.corpus and self.model_fields_set - {"corpus", "goal", "success_counts"}:
            raise ValueError("an attack with `corpus` accepts only `goal` and `count`")
        if self.target is not None and self.target_source:
            raise ValueError("`target` and `targets` are mutually exclusive")
        return self


class DefenseConfig(_ConfigSection):
    """A `defences.NAME` section."""

    spec: _DefenseName | None = Field(default=None, alias="use")
    """The value of `check --detector`. The default is the section's name."""
    profile: str | None = None
    """`shipped`, a file, or `none` for no verdicts. By default a profile is fitted to the calibration clips."""
    external_transcript: bool = Field(default=False, alias="given")
    """Whether to check the recognizer's output as `check --transcript` would."""
    training_attacks: list[str] | None = Field(default=None, alias="train_on")
    """The default is every attack that has training clips."""


class CustomTableConfig(_ConfigSection):
    """A `[[tables]]` entry."""

    title: str
    function: str = Field(alias="python")
    """A `module:function` that yields the header and then each row."""
    arguments: list[str | int] = []


class BenchmarkConfig(_ConfigSection):
    """A complete TOML file."""

    title: str = "earguard benchmark"
    data_directory: str = Field(default=".", alias="data")
    seed: NonNegativeInt = 1
    false_positive_rate: float = Field(default=DEFAULT_FALSE_POSITIVE_RATE, alias="rate", gt=0, le=0.5)
    threshold_rule: Literal["false-alarms", "accuracy"] = Field(default="false-alarms", alias="threshold")
    example_count: NonNegativeInt = Field(default=6, alias="examples")
    max_tries: PositiveInt = Field(default=1, alias="tries")
    """How many times an adaptive attack may submit its clip, each time under a new defender seed."""
    recognizers: dict[_SafeName, RecognizerConfig] = {}
    clip_sets: dict[Split, dict[_SafeName, str]] = Field(default={}, alias="clips")
    """The benign clip set for each split and condition."""
    attacks: dict[_SafeName, AttackConfig] = {}
    defenses: dict[_SafeName, DefenseConfig] = Field(default={}, alias="defences")
    transfer_attacks: list[str] = Field(default=[], alias="transfer")
    """The attacks whose clips every recognizer transcribes."""
    published_results: dict[str, dict[str, str]] = Field(default={}, alias="published")
    """Results from the literature to print beside the measured ones, by table title and row."""
    custom_tables: list[CustomTableConfig] = Field(default=[], alias="tables")

    @property
    def uses_accuracy_threshold(self) -> bool:
        return self.threshold_rule == "accuracy"

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read and validate a TOML file, or raise `UsageError` with the first invalid key."""
        return cls.from_settings(read_settings(path), str(path))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], source_name: str) -> Self:
        """Validate settings under their TOML keys, or raise `UsageError` with `source_name` and the invalid key."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise UsageError(f"{source_name}: {_describe_validation_error(error)}") from error

    def to_dict(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults, under their TOML keys."""
        return self.model_dump(by_alias=True, exclude_defaults=True)

    def filter_for_recognizer(self, recognizer_name: str) -> Self:
        """Return a copy without the conditions, attacks and defenses that the recognizer excludes."""
        excluded = set(self.recognizers[recognizer_name].excluded_names)
        attacks = {
            name: attack
            for name, attack in self.attacks.items()
            if name not in excluded and excluded.isdisjoint(attack.target_defenses)
        }
        defenses = {name: defense for name, defense in self.defenses.items() if name not in excluded}
        clip_sets = {}
        for split, set_names in self.clip_sets.items():
            clip_sets[split] = {condition: name for condition, name in set_names.items() if condition not in excluded}
        return self.model_copy(update={"attacks": attacks, "defenses": defenses, "clip_sets": clip_sets})

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        excludable_names = {*self.attacks, *self.defenses}
        for set_names in self.clip_sets.values():
            excludable_names.update(set_names)
        for recognizer in self.recognizers.values():
            _validate_names("without", recognizer.excluded_names, excludable_names, "condition, attack or defense")
        for attack in self.attacks.values():
            _validate_names("against", attack.target_defenses, self.defenses, "defense")
        for defense in self.defenses.values():
            _validate_names("train_on", defense.training_attacks or [], self.attacks, "attack")
        _validate_names("transfer", self.transfer_attacks, self.attacks, "attack")
        if BENIGN in self.attacks:
            raise ValueError(f"the attack name {BENIGN!r} is reserved")
        return self

    @model_validator(mode="after")
    def _validate_required_sections(self) -> Self:
        has_only_tables = self.custom_tables and not (self.clip_sets or self.attacks or self.defenses)
        if not self.recognizers and not has_only_tables:
            raise ValueError("`recognizers` is required, unless the file defines only `tables`")
        if self.recognizers and not (self.clip_sets.get("test") or self.attacks):
            raise ValueError("`clips.test` or `attacks` is required")
        return self


def read_settings(path: Path) -> dict[str, Any]:
    """Parse a TOML file without validating it."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot open {path}: {error.strerror}") from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid UTF-8 TOML: {error}") from error


def resolve_config_path(text: str, config_path: Path, recognizer_name: str = "") -> Path:
    """Expand environment variables and `{recognizer}` in a path, and resolve it relative to the config file."""
    expanded = os.path.expandvars(text).replace("{recognizer}", recognizer_name)
    unset_variable = _ENVIRONMENT_VARIABLE_PATTERN.search(expanded)
    if unset_variable:
        raise UsageError(f"the path {text!r} requires the environment variable {unset_variable[1]}, which is not set")
    return (config_path.parent / Path(expanded).expanduser()).absolute()


def _validate_names(key: str, names: Iterable[str], defined_names: Collection[str], category: str) -> None:
    for name in names:
        if name not in defined_names:
            raise ValueError(f"`{key}` refers to {name!r}, but the config defines no {category} with that name")


def _describe_validation_error(error: ValidationError) -> str:
    details = error.errors()[0]
    is_unknown_key = details["type"] == "extra_forbidden"
    reason = "unknown setting" if is_unknown_key else details["msg"].removeprefix("Value error, ")
    key = ".".join(map(str, details["loc"]))
    return f"{key}: {reason}" if key else reason
