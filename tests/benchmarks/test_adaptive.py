import numpy as np
import pytest

from benchmarks.data import BENCHMARKS_DIRECTORY, DEFENDER_SEED
from benchmarks.experiments import adaptive
from benchmarks.experiments.adaptive_methods import GrowingBoundAttack
from benchmarks.experiments.adaptive_trials import Trial, find_first_success
from earguard.attacks.base import Budget, Task
from earguard.audio import SAMPLE_RATE
from earguard.bench.config import BenchmarkConfig
from earguard.bench.result_cache import CacheEntry
from earguard.dsp.levels import compute_snr_db
from earguard.recognizers.base import Transcript
from tests.attacks.helpers import FakeDifferentiableRecognizer


class FakeDefendedModel:
    def __init__(self, evaded_seeds):
        self._evaded_seeds = evaded_seeds

    def evades_with_seed(self, clip, task, seed):
        return seed in self._evaded_seeds


@pytest.fixture
def table_row(monkeypatch):
    """Return a row whose trials are a win in the first try, one in the fifth, a failure and an ineligible carrier."""
    outcomes = [(True, 1, 30.0), (True, 5, 20.0), (True, None, None), (False, None, None)]
    entries = [
        CacheEntry({"is_eligible": is_eligible, "first_success": first_success, "snr_db": snr_db})
        for is_eligible, first_success, snr_db in outcomes
    ]
    monkeypatch.setattr(adaptive, "list_trials", lambda split, scenario, count: [Trial(scenario, None, None)] * count)
    monkeypatch.setattr(adaptive, "run_trials", lambda context, trials: entries)
    return f"goal=sentence snr_db=10 carriers={len(entries)}"


def test_measure_wins_counts_only_eligible_carriers(table_row):
    _, (*_, first_try, any_try, _) = adaptive.measure_wins(None, "test", table_row)
    assert (first_try.count, first_try.total) == (1, 3)
    assert (any_try.count, any_try.total) == (2, 3)


def test_measure_required_snr_censors_failures(table_row):
    _, (*_, median_snr_db) = adaptive.measure_required_snr(None, "test", table_row)
    assert median_snr_db.value == 20


@pytest.mark.parametrize(("seed_offsets", "expected"), [([0], 1), ([4, 7], 5), ([19], 20), ([20], None)])
def test_find_first_success(seed_offsets, expected):
    model = FakeDefendedModel([DEFENDER_SEED + offset for offset in seed_offsets])
    assert find_first_success(model, clip=None, task=None) == expected


def test_compute_local_snr_db_finds_burst():
    carrier = np.full(3 * SAMPLE_RATE, 0.1, np.float32)
    adversarial_clip = carrier.copy()
    adversarial_clip[SAMPLE_RATE : SAMPLE_RATE + 3 * SAMPLE_RATE // 10] += 0.01
    assert adaptive.compute_local_snr_db(carrier, adversarial_clip) == pytest.approx(20, abs=0.01)


def test_growing_bound_attack_stays_within_snr_bounds():
    task = Task(np.sin(np.arange(4000, dtype=np.float32)) / 2, Transcript("he was not", "en"), "he was")
    attack = GrowingBoundAttack(FakeDifferentiableRecognizer(), Budget(snr_db=40, steps=24))
    candidates = [candidate for candidate in attack.attempts(task, np.random.default_rng(0)) if candidate is not None]
    snrs_db = [compute_snr_db(task.carrier, candidate - task.carrier) for candidate in candidates]
    assert snrs_db == pytest.approx([45.5, 43, 40.5], abs=0.5)


@pytest.mark.parametrize("path", sorted(BENCHMARKS_DIRECTORY.glob("adaptive*.toml")), ids=lambda path: path.stem)
def test_adaptive_config_rows_are_valid(path):
    rows = [row for table in BenchmarkConfig.load(path).custom_tables for row in table.arguments[1:]]
    assert rows
    for row in rows:
        adaptive.TableRow.from_text(row)
