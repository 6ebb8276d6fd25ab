import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard.detectors.witness.config import CusumConfig, ScoringMethod, ScoringPlan, ScoringTerm
from earguard.detectors.witness.cusum import WordCosts, combine_costs, compute_cusum
from earguard.detectors.witness.model_inputs import CTC_DENOISED

NO_TIE_BREAK = CusumConfig(tie_break_weight=0)


def make_costs(costs, drift=1.0, length=10.0):
    return WordCosts(np.array(costs, np.float64), np.full(len(costs), drift), length)


def make_plan(term_count, mean_weight=0.0, **options):
    term = ScoringTerm(CTC_DENOISED, ScoringMethod.FORCED_DECODING, drift=1, weight=1, mean_weight=mean_weight)
    return ScoringPlan((term,) * term_count, **options)


@pytest.mark.parametrize(
    ("costs", "boundary_bonus", "expected"),
    [
        pytest.param([0, 1, 0], 0, [0, 0, 0], id="within_drift"),
        pytest.param([0, 0, 5, 0], 0, [0, 0, 4, 3], id="no_credit_from_earlier_words"),
        pytest.param([3, 3, 0, 3], 0, [2, 4, 3, 5], id="accumulates"),
        pytest.param([2, 2], 3, [4, 8], id="both_boundaries"),
        pytest.param([0, 0, 0, 0, 5, 0], 3, [2, 1, 0, 0, 4, 6], id="start_bonus_decays"),
    ],
)
def test_compute_cusum(costs, boundary_bonus, expected):
    assert compute_cusum([make_costs(costs)], boundary_bonus, NO_TIE_BREAK).tolist() == expected


def test_compute_cusum_tie_break():
    assert compute_cusum([make_costs([0.5, 1])], 0, CusumConfig()) == pytest.approx([0.05, 0.1])


@given(st.lists(st.integers(0, 9), min_size=1, max_size=12))
def test_compute_cusum_equals_maximum_interval(costs):
    excess = np.array(costs) - 3
    expected = max(excess[start:end].sum() for end in range(len(costs) + 1) for start in range(end + 1))
    assert compute_cusum([make_costs(costs, drift=3)], 0, NO_TIE_BREAK).max() == expected


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        pytest.param(make_plan(2), 1, id="joint_cusum"),
        pytest.param(make_plan(2, has_separate_cusums=True), 5, id="separate_cusums"),
        pytest.param(make_plan(2, scale=1.5), 1.5, id="scaled"),
        pytest.param(make_plan(2, mean_weight=10), 6, id="mean_exceeds_cusum"),
    ],
)
def test_combine_costs(plan, expected):
    term_costs = [make_costs([6, 0]), make_costs([0, 0], drift=4)]
    assert combine_costs(plan, term_costs, NO_TIE_BREAK) == pytest.approx(expected)
