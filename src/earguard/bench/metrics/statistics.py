"""Point estimates with 95% confidence intervals. An estimator returns None for an empty sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import binomtest, rankdata

_RESAMPLE_COUNT = 1000
_INTERVAL_QUANTILES = (0.025, 0.975)
_PERCENT_FORMAT = ".1%"
_ROUNDING_TOLERANCE = 1e-9

type FloatArray = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A value and the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float
    format_spec: str
    """The argument of `format` that prints the value and the bounds."""
    count: int | None = None
    """The numerator, if the value is a proportion."""
    total: int | None = None
    """The denominator, if the value is a proportion."""

    def __str__(self) -> str:
        value = format(self.value, self.format_spec)
        low = format(self.low, self.format_spec).rstrip("%")
        high = format(self.high, self.format_spec).rstrip("%")
        text = f"{value} ({low} to {high})"
        return text if self.count is None else f"{self.count}/{self.total}, {text}"

    def to_csv_fields(self) -> dict[str, float | None]:
        """Return the numbers by the suffix of their CSV columns."""
        return {"": self.value, "low": self.low, "high": self.high, "count": self.count, "total": self.total}

    def to_dict(self) -> dict[str, Any]:
        """Return the table cell that results.json stores."""
        return {
            "value": self.value,
            "low": self.low,
            "high": self.high,
            "form": self.format_spec,
            "count": self.count,
            "total": self.total,
        }


def estimate_proportion(outcomes: Sequence[bool]) -> Estimate | None:
    """Estimate the fraction of true outcomes, with the exact Clopper-Pearson interval."""
    total = len(outcomes)
    if total == 0:
        return None
    count = int(sum(outcomes))
    low, high = binomtest(count, total).proportion_ci()
    return Estimate(count / total, float(low), float(high), _PERCENT_FORMAT, count, total)


def estimate_ratio(fractions: Sequence[tuple[float, float]]) -> Estimate | None:
    """Estimate a ratio of sums, such as corpus-level WER, from each clip's numerator and denominator."""

    def compute_ratio(pairs: FloatArray) -> Any:
        numerators = pairs[..., 0].sum(-1)
        denominators = pairs[..., 1].sum(-1)
        return numerators / np.maximum(denominators, 1)

    return _bootstrap_statistic(compute_ratio, _PERCENT_FORMAT, fractions)


def estimate_median(values: Sequence[float | None], format_spec: str) -> Estimate | None:
    """Estimate the median of the values that are not None."""
    present_values = [value for value in values if value is not None]
    return _bootstrap_statistic(lambda sample: np.median(sample, -1), format_spec, present_values)


def estimate_auroc(benign_scores: Sequence[float], attacked_scores: Sequence[float]) -> Estimate | None:
    """Estimate the probability that an attacked clip outscores a benign one. A tie counts as one half."""

    def compute_auroc(benign: FloatArray, attacked: FloatArray) -> Any:
        ranks = rankdata(np.concatenate([attacked, benign], -1), axis=-1)
        mean_attacked_rank = ranks[..., : len(attacked_scores)].mean(-1)
        return (mean_attacked_rank - (len(attacked_scores) + 1) / 2) / len(benign_scores)

    return _bootstrap_statistic(compute_auroc, ".3f", benign_scores, attacked_scores)


def estimate_recall_at_fpr(
    false_positive_rate: float, benign_scores: Sequence[float], attacked_scores: Sequence[float]
) -> Estimate | None:
    """Estimate the recall at the lowest threshold that at most `false_positive_rate` of `benign_scores` exceed."""
    if not benign_scores:
        return None
    max_false_positives = int(false_positive_rate * len(benign_scores) + _ROUNDING_TOLERANCE)
    threshold = sorted(benign_scores, reverse=True)[max_false_positives]
    return estimate_proportion([score > threshold for score in attacked_scores])


def find_most_accurate_threshold(benign_scores: Sequence[float], attacked_scores: Sequence[float]) -> float:
    """Return the threshold that maximizes accuracy when higher scores count as attacks.

    The candidates are the midpoints of adjacent scores, and one threshold at each extreme.
    """
    finite_scores = [score for score in (*benign_scores, *attacked_scores) if np.isfinite(score)]
    unique_scores = np.unique(finite_scores or [0.0])
    midpoints = (unique_scores[1:] + unique_scores[:-1]) / 2
    thresholds = np.concatenate([unique_scores[:1] - 1, midpoints, unique_scores[-1:]])
    true_negative_counts = np.searchsorted(np.sort(benign_scores), thresholds, "right")
    false_negative_counts = np.searchsorted(np.sort(attacked_scores), thresholds, "right")
    return float(thresholds[(true_negative_counts - false_negative_counts).argmax()])


def _bootstrap_statistic(statistic: Callable[..., Any], format_spec: str, *samples: ArrayLike) -> Estimate | None:
    """Return the statistic with a percentile bootstrap interval, resampling clips within each sample.

    Args:
        statistic: Takes one array for each sample, and must broadcast over a leading axis of resamples.
        format_spec: The print format of the estimate.
        samples: Arrays whose first axis is the clips.
    """
    arrays = [np.asarray(sample, float) for sample in samples]
    if any(len(array) == 0 for array in arrays):
        return None
    rng = np.random.default_rng(0)
    resamples = [array[rng.integers(len(array), size=(_RESAMPLE_COUNT, len(array)))] for array in arrays]
    low, high = np.quantile(statistic(*resamples), _INTERVAL_QUANTILES)
    return Estimate(float(statistic(*arrays)), float(low), float(high), format_spec)
