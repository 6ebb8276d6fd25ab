"""Selection of the worker pool for a job."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from earguard.errors import UsageError
from earguard.jobs.base import Job, ProgressCallback, WorkerPool, ignore_progress
from earguard.jobs.cluster import RayPool, connect_to_ray
from earguard.jobs.local import InlinePool, ProcessPool, estimate_worker_count


@dataclass(frozen=True)
class WorkerConfig:
    """The `--jobs` and `--ray` options, which are mutually exclusive."""

    count: int | None = None
    """The number of local processes. The default is 1 on a GPU, and otherwise `estimate_worker_count()`."""
    ray_address: str | None = None

    def __post_init__(self) -> None:
        if self.count is not None and self.ray_address is not None:
            raise UsageError(f"--jobs={self.count} cannot be combined with --ray, which uses all CPUs of the cluster")

    def share_connection(self) -> AbstractContextManager[object]:
        """Return a context in which all pools use one Ray connection, and so the same worker processes."""
        return nullcontext() if self.ray_address is None else connect_to_ray(self.ray_address)

    def create_pool(
        self, job: Job, item_count: int, max_useful_workers: int, on_progress: ProgressCallback = ignore_progress
    ) -> WorkerPool:
        """Create a pool for `job`.

        Args:
            job: The job to run. Unless Ray is used, it is loaded in this process first.
            item_count: The number of items, which limits the worker count.
            max_useful_workers: The count above which startup cost exceeds the speedup. It limits only the default.
            on_progress: Receives progress messages if the job runs in this process.
        """
        if self.ray_address is not None:
            return RayPool(job, self.ray_address)
        # Loading here reports an error once, downloads a model once, and makes its memory use measurable.
        job.load()
        worker_count = min(item_count, self.count or _choose_default_worker_count(max_useful_workers))
        return ProcessPool(job, worker_count) if worker_count > 1 else InlinePool(job, on_progress)


def _choose_default_worker_count(max_useful_workers: int) -> int:
    uses_cuda = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    return 1 if uses_cuda else min(max_useful_workers, estimate_worker_count())
