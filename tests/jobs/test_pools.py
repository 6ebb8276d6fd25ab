import pickle
from dataclasses import dataclass
from functools import cached_property

import pytest

from earguard.errors import UsageError
from earguard.jobs.base import Job
from earguard.jobs.pools import WorkerConfig


@dataclass(frozen=True, eq=False)
class EchoJob(Job):
    @cached_property
    def model(self):
        return object()

    def load(self):
        return self.model

    def __call__(self, item, on_progress):
        on_progress(f"processing {item}")
        return item


def test_job_pickle_excludes_cached_model():
    job = EchoJob("cpu")
    job.load()
    assert vars(pickle.loads(pickle.dumps(job))) == {"device": "cpu"}


@pytest.mark.parametrize(
    ("count", "item_count", "max_useful_workers"),
    [
        pytest.param(1, 10, 10, id="one_worker_requested"),
        pytest.param(4, 1, 10, id="one_item"),
        pytest.param(None, 10, 0, id="startup_cost_exceeds_speedup"),
    ],
)
def test_create_pool_runs_inline(count, item_count, max_useful_workers):
    messages = []
    pool = WorkerConfig(count).create_pool(EchoJob(None), item_count, max_useful_workers, messages.append)
    assert pool.submit("a").result() == "a"
    assert messages == ["processing a"]


def test_worker_config_rejects_count_with_ray_address():
    with pytest.raises(UsageError, match="--jobs=2"):
        WorkerConfig(count=2, ray_address="auto")


@pytest.mark.parametrize("address", ["", "local"])
def test_create_pool_rejects_address_that_starts_ray_cluster(address):
    with pytest.raises(UsageError, match="running Ray cluster"):
        WorkerConfig(ray_address=address).create_pool(EchoJob(None), 1, 1)
