"""Calibration profiles: the scores of benign recordings, and the p-value that they give a new score."""

import json
import math
import os
from bisect import bisect_left
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from earguard.atomic_write import write_atomic
from earguard.errors import ProfileError, UsageError
from earguard.schema import check_schema_version

SCHEMA_VERSION = 1
EXTERNAL_TRANSCRIPT = "--transcript"
"""Stored as the recognizer's name and fingerprint in a profile for external transcripts."""
TRAINED_PROFILE_FILENAME = "profile.json"
"""The profile in a trained detector's directory."""

_MIN_RATE = 1e-9
_MAX_RATE = 0.5
_ROUNDING_TOLERANCE = 1e-9
_TAIL_FRACTION = 0.05
_MIN_TAIL_COUNT = 10
_MIN_TAIL_SCALE = 1e-6
_THRESHOLD_STEP_COUNT = 2**31 - 1


class ProfileKey(BaseModel):
    """The configuration that a profile was fitted for. The field names are those of the stored format."""

    model_config = ConfigDict(frozen=True)

    asr: str
    """For display only; recognizers are compared by `fingerprint`."""
    fingerprint: str
    language: str | None
    decoding: str = "greedy"
    detector: str
    detector_version: str

    def list_differences(self, other: ProfileKey) -> list[str]:
        """Describe each field that differs from `other`. An empty list means that the keys match."""
        differences = []
        if self.fingerprint != other.fingerprint:
            differences.append(f"other weights ({self.asr}, not {other.asr})")
        other_values = other.model_dump()
        for name, value in self.model_dump(exclude={"asr", "fingerprint"}).items():
            if value != other_values[name]:
                differences.append(f"{name} {value}, not {other_values[name]}")
        return differences


def get_min_clip_count(false_positive_rate: float) -> int:
    """Return the clips that a rate requires: the smallest conformal p-value from n clips is 1 / (n + 1)."""
    if not _MIN_RATE <= false_positive_rate <= _MAX_RATE:
        raise UsageError(
            f"rate={false_positive_rate} is invalid; the false-positive rate must be above 0 and at most {_MAX_RATE}, "
            "such as 0.01"
        )
    return math.ceil(1 / false_positive_rate - _ROUNDING_TOLERANCE) - 1


def get_threshold_rank(false_positive_rate: float, score_count: int) -> int:
    """Return the rank, from 1 for the highest, of the benign score that is the conformal threshold."""
    return max(1, math.floor(false_positive_rate * (score_count + 1) + _ROUNDING_TOLERANCE))


class Profile(BaseModel):
    """The scores of benign recordings and a target false-positive rate. The field names are those of the file."""

    model_config = ConfigDict(frozen=True)

    subject: ProfileKey
    rate: Annotated[float, Field(ge=_MIN_RATE, le=_MAX_RATE)]
    """The target false-positive rate."""
    margin: Annotated[FiniteFloat, Field(ge=1)] = 1.0
    """A recording is flagged if `p_value <= rate / margin`. A margin above 1 allows for distribution shift."""
    clip_s: Annotated[FiniteFloat, Field(gt=0)]
    """The mean duration of speech in the calibration recordings, in seconds."""
    scores: tuple[FiniteFloat, ...]
    word_threshold: Annotated[FiniteFloat, Field(ge=0)] | None = Field(None, exclude_if=lambda value: value is None)
    """The word score above which a word is contradicted. If it is None, only the anomaly score can flag a recording."""
    provenance: dict[str, str] | None = Field(None, exclude_if=lambda value: value is None)
    """The backend and the auxiliary weights that computed the scores. It is for information, and never compared."""

    @model_validator(mode="after")
    def _validate_score_count(self) -> Self:
        min_count = get_min_clip_count(self.rate)
        if len(self.scores) < min_count:
            raise ValueError(f"rate={self.rate:g} requires {min_count} scores; got {len(self.scores)}")
        return self

    @property
    def threshold(self) -> float:
        """The score at which a short clip is flagged."""
        lower_bound = min(self.scores) - 1
        upper_bound = max(self.scores) + 100 * (1 + max(self.scores) - min(self.scores))
        step_size = (upper_bound - lower_bound) / _THRESHOLD_STEP_COUNT
        steps = range(_THRESHOLD_STEP_COUNT)
        return lower_bound + step_size * bisect_left(
            steps, True, key=lambda step: self.is_alarm(lower_bound + step_size * step)
        )

    def is_alarm(self, score: float, speech_s: float = 0.0) -> bool:
        """Return whether a recording with this score and `speech_s` seconds of speech is flagged."""
        return self.p_value(score, speech_s) <= self.rate / self.margin

    def p_value(self, score: float, speech_s: float = 0.0) -> float:
        """Return the fraction of benign recordings with `speech_s` seconds of speech that score at least `score`.

        A recording with m times the speech of a calibration clip counts as m independent tests (Šidák correction).
        """
        clip_p_value = self._compute_clip_p_value(score)
        test_count = speech_s / self.clip_s
        if test_count <= 1 or clip_p_value == 1:
            return clip_p_value
        return -math.expm1(test_count * math.log1p(-clip_p_value))

    def _compute_clip_p_value(self, score: float) -> float:
        """Return the conformal p-value up to the threshold, and an exponential tail estimate above it."""
        descending_scores = np.sort(self.scores)[::-1]
        score_count = len(descending_scores)
        threshold_rank = get_threshold_rank(self.rate, score_count)
        threshold = float(descending_scores[threshold_rank - 1])
        if score <= threshold:
            return (1 + int((descending_scores >= score).sum())) / (score_count + 1)

        # A conformal p-value is at least 1 / (n + 1), so padding a recording could lift it above any rate. The CUSUM
        # maximum has an exponential tail. Its scale is estimated from the median excess, which ignores outliers.
        tail_count = max(_MIN_TAIL_COUNT, round(_TAIL_FRACTION * score_count))
        tail_scores = descending_scores[: tail_count + 1]
        median_excess = float(np.median(tail_scores - tail_scores[-1]))
        tail_scale = max(median_excess / math.log(2), _MIN_TAIL_SCALE)
        threshold_p_value = min(self.rate, threshold_rank / (score_count + 1))
        return threshold_p_value * math.exp(-(score - threshold) / tail_scale)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile as JSON, atomically."""
        content = json.dumps({"schema": SCHEMA_VERSION, **self.model_dump()}) + "\n"
        write_atomic(Path(path), content.encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Profile:
        """Read a profile that `save` wrote.

        Raises:
            ProfileError: The file is missing, corrupt, or in a newer format.
        """
        try:
            fields = json.loads(Path(path).read_bytes())
            check_schema_version(Path(path), fields["schema"], SCHEMA_VERSION, ProfileError)
            return cls.model_validate(fields)
        except OSError as error:
            raise ProfileError(f"cannot open the profile {path}: {error.strerror}") from error
        except ValidationError as error:
            first_error = error.errors()[0]
            field_name = ".".join(map(str, first_error["loc"]))
            raise ProfileError(f"{path} is corrupt: {field_name} {first_error['msg']}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise ProfileError(f"{path} is not an earguard profile") from error
