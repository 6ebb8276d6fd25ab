"""Worker pools on the local machine."""

import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import loky
import psutil

from earguard.jobs.base import Job, ProgressCallback
from earguard.jobs.thread_count import get_worker_environment
from earguard.jobs.worker import run_cached_job

_WORKER_MEMORY_FACTOR = 2
_WORKER_MEMORY_OVERHEAD_BYTES = 2**30
_PARENT_POLL_INTERVAL_S = 0.5
# loky otherwise restarts a worker that grows by 300 MB, as it does when it loads a model on first use.
_LOKY_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}
_JOB_ID = "job"
"""A constant is sufficient, because the workers of a `ProcessPool` run only one job."""


def estimate_worker_count() -> int:
    """Return the CPU count, limited by the available memory.

    Call it after `Job.load`, because it estimates a worker's memory from the resident size of this process.
    """
    worker_bytes = _WORKER_MEMORY_FACTOR * psutil.Process().memory_info().rss + _WORKER_MEMORY_OVERHEAD_BYTES
    return max(1, min(int(loky.cpu_count()), psutil.virtual_memory().available // worker_bytes))


class InlinePool:
    """A pool that runs items synchronously in the calling process. It is the only pool that reports progress."""

    capacity = 1

    def __init__(self, job: Job, on_progress: ProgressCallback) -> None:
        self._job = job
        self._on_progress = on_progress

    def submit(self, item: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(self._job(item, self._on_progress))
        return future

    def close(self) -> None:
        pass


class ProcessPool:
    """A pool of worker processes that divide the CPUs between them.

    If a worker dies, all items in flight fail, and new workers process the remaining items.
    """

    def __init__(self, job: Job, worker_count: int) -> None:
        self.capacity = worker_count
        self._job = job
        self._executor = self._create_executor()

    def submit(self, item: Any) -> Future[Any]:
        try:
            future: Future[Any] = self._executor.submit(run_cached_job, _JOB_ID, self._job, item)
        except loky.BrokenProcessPool:
            self._executor = self._create_executor()
            return self.submit(item)
        return future

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)

    def _create_executor(self) -> Any:
        return loky.ProcessPoolExecutor(
            self.capacity,
            initializer=_start_parent_monitor,
            initargs=(os.getpid(),),
            env=get_worker_environment(self.capacity) | _LOKY_ENVIRONMENT,
        )


def _start_parent_monitor(parent_pid: int) -> None:
    """Make this worker exit with its parent, which cannot shut down its workers after SIGKILL."""
    threading.Thread(target=_exit_when_orphaned, args=(parent_pid,), daemon=True).start()


def _exit_when_orphaned(parent_pid: int) -> None:
    # On Windows, `os.getppid` does not change when the parent dies. On POSIX, a dead parent may remain a zombie.
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PARENT_POLL_INTERVAL_S)
    os._exit(1)
