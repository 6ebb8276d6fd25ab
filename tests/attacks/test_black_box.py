"""Tests of the black-box attacks, `mooa` and `gaa`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard.attacks.mooa import rank_nsga2
from tests.attacks.helpers import SHORT_AUDIO
from tests.helpers.commands import attack_clip


@pytest.mark.parametrize("method", ["mooa", "gaa"])
def test_black_box_attack_respects_query_budget_without_gradients(deepspeech, method, monkeypatch):
    batch_sizes = []
    forward = deepspeech.model.forward

    def record_forward(waveforms, *arguments, **keywords):
        assert not waveforms.requires_grad
        batch_sizes.append(len(waveforms))
        return forward(waveforms, *arguments, **keywords)

    monkeypatch.setattr(deepspeech.model, "forward", record_forward)
    result = attack_clip(method, deepspeech, SHORT_AUDIO, snr_db=20, steps=150, target="open the door")
    assert not result.success
    assert result.steps == 150
    # The harness also transcribes the carrier once.
    assert sum(batch_sizes) == 150 + 1


@pytest.mark.parametrize("method", ["mooa", "gaa"])
def test_black_box_attack_succeeds_within_snr_budget(deepspeech, method):
    assert attack_clip(method, deepspeech, snr_db=20, steps=1000).snr_db >= 20


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=9))
def test_rank_nsga2_respects_pareto_dominance(points):
    costs = np.array(points, float)
    ranking = rank_nsga2(costs)
    assert sorted(ranking) == list(range(len(costs)))
    for rank, index in enumerate(ranking):
        later_costs = costs[ranking[rank + 1 :]]
        dominates = (later_costs <= costs[index]).all(1) & (later_costs < costs[index]).any(1)
        assert not dominates.any()
