"""Fitting of a profile to the scores of benign recordings."""

import math
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from earguard.calibration.profile import Profile, ProfileKey, get_min_clip_count, get_threshold_rank
from earguard.errors import UsageError


class CalibrationSample(NamedTuple):
    """The score of one benign recording, and its duration of speech in seconds."""

    score: float
    speech_s: float
    word_score: float | None = None
    """The highest word score, or None if words were not verified."""


def fit_profile(
    key: ProfileKey,
    samples: Iterable[CalibrationSample | None],
    false_positive_rate: float,
    provenance: dict[str, str] | None = None,
) -> Profile:
    """Fit a profile. A None in `samples` is a recording that could not be scored, and is skipped."""
    scored_samples = [sample for sample in samples if sample is not None]
    validate_clip_count(len(scored_samples), false_positive_rate, " with speech that can be scored")
    mean_speech_s = fmean(sample.speech_s for sample in scored_samples)
    scores = sorted(sample.score for sample in scored_samples)
    word_scores = [sample.word_score for sample in scored_samples if sample.word_score is not None]
    word_threshold = None
    if word_scores:
        threshold_rank = get_threshold_rank(false_positive_rate, len(word_scores))
        word_threshold = math.ceil(sorted(word_scores)[-threshold_rank])
    return Profile(
        subject=key,
        rate=false_positive_rate,
        clip_s=round(mean_speech_s, 3),
        scores=tuple(scores),
        word_threshold=word_threshold,
        provenance=provenance,
    )


def validate_clip_count(clip_count: int, false_positive_rate: float, qualifier: str = "") -> None:
    """Raise `UsageError` if `clip_count` is too small for the rate. `qualifier` follows "clips" in the message."""
    min_clip_count = get_min_clip_count(false_positive_rate)
    if clip_count < min_clip_count:
        raise UsageError(
            f"rate={false_positive_rate:g} requires at least {min_clip_count} clips{qualifier}; got {clip_count}"
        )
