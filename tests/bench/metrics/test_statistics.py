import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard.bench.metrics.statistics import (
    estimate_auroc,
    estimate_median,
    estimate_proportion,
    estimate_ratio,
    estimate_recall_at_fpr,
    find_most_accurate_threshold,
)

SCORES = st.lists(st.integers(-5, 5).map(float), min_size=1, max_size=12)


def test_estimate_proportion_format():
    assert str(estimate_proportion([True] * 35 + [False])) == "35/36, 97.2% (85.5 to 99.9)"


def test_estimate_proportion_exact_interval():
    assert estimate_proportion([False] * 10).high == pytest.approx(1 - 0.025**0.1)


@pytest.mark.parametrize(
    ("estimator", "arguments"),
    [
        pytest.param(estimate_proportion, ([],), id="proportion"),
        pytest.param(estimate_ratio, ([],), id="ratio"),
        pytest.param(estimate_median, ([None], ".1f"), id="median"),
        pytest.param(estimate_auroc, ([1], []), id="auroc"),
        pytest.param(estimate_recall_at_fpr, (0.01, [], [1]), id="recall"),
    ],
)
def test_estimator_empty_sample(estimator, arguments):
    assert estimator(*arguments) is None


def test_estimate_ratio_divides_sums():
    estimate = estimate_ratio([(1, 1), (0, 9)])
    assert estimate.value == 0.1
    assert estimate.low == 0
    assert estimate.high == 1


@pytest.mark.slow
@given(SCORES, SCORES)
def test_estimate_auroc_matches_sklearn(benign_scores, attacked_scores):
    from sklearn.metrics import roc_auc_score

    labels = [0] * len(benign_scores) + [1] * len(attacked_scores)
    expected = roc_auc_score(labels, benign_scores + attacked_scores)
    assert estimate_auroc(benign_scores, attacked_scores).value == pytest.approx(expected)


@given(SCORES, SCORES)
def test_find_most_accurate_threshold_is_optimal(benign_scores, attacked_scores):
    def count_correct(threshold):
        true_negative_count = sum(score <= threshold for score in benign_scores)
        return true_negative_count + sum(score > threshold for score in attacked_scores)

    threshold = find_most_accurate_threshold(benign_scores, attacked_scores)
    assert count_correct(threshold) == max(map(count_correct, range(-6, 6)))


@pytest.mark.parametrize(
    ("benign_scores", "attacked_scores", "expected_count"),
    [
        pytest.param([*range(199), -math.inf], [196, 196.5, 300, -math.inf], 2, id="two_false_positives_allowed"),
        pytest.param(list(range(99)), [98, 98.5], 1, id="no_false_positive_allowed"),
    ],
)
def test_estimate_recall_at_fpr_threshold(benign_scores, attacked_scores, expected_count):
    assert estimate_recall_at_fpr(0.01, benign_scores, attacked_scores).count == expected_count
