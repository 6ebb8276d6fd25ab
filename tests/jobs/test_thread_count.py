"""The thread count of worker processes."""

import loky
import pytest

from earguard.jobs.thread_count import get_worker_environment


@pytest.mark.parametrize(
    ("requested_count", "worker_count", "expected_count"),
    [("", 4, "4"), ("", 32, "1"), ("1", 4, "1"), ("16", 4, "4"), ("0", 4, "4"), ("many", 4, "4")],
)
def test_worker_gets_its_cpu_share_up_to_omp_num_threads(monkeypatch, requested_count, worker_count, expected_count):
    monkeypatch.setattr(loky, "cpu_count", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", requested_count)

    environment = get_worker_environment(worker_count)

    assert environment["OMP_NUM_THREADS"] == expected_count
    assert set(environment.values()) == {expected_count}
