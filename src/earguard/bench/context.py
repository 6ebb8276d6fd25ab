"""The execution settings of a benchmark run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from earguard.bench.result_cache import ResultCache
from earguard.errors import EarguardError
from earguard.jobs.base import Job
from earguard.jobs.pools import WorkerConfig
from earguard.jobs.runner import run_unordered

type StageCallback = Callable[[str, int, int], object]
"""Receives the stage name, the number of completed items and the total number of items."""


class JobInput(NamedTuple):
    """One item of a job."""

    name: str
    """Identifies the item in error messages."""
    load_item: Callable[[], Any]
    """Called only when a worker is ready, so that pending items hold no audio."""


@dataclass(frozen=True)
class RunContext:
    """The values of `--cache`, `--jobs`, `--ray` and `--device`, and the progress callback.

    A `[[tables]]` function receives it if it declares a parameter of this type.
    """

    cache: ResultCache
    worker_config: WorkerConfig
    device: str | None
    on_progress: StageCallback

    def run_job(
        self, stage: str, job: Job, inputs: Sequence[JobInput], max_useful_workers: int
    ) -> Iterator[tuple[int, Any]]:
        """Run a job on the worker pool, and yield each input's index and result in completion order.

        The first error is raised. The caller caches each result as it arrives, so a rerun resumes from there.

        Args:
            stage: The name under which progress is reported.
            job: The function to apply.
            inputs: The items.
            max_useful_workers: The number of workers above which startup costs more time than it saves.
        """
        if not inputs:
            return
        self.on_progress(stage, 0, len(inputs))
        pool = self.worker_config.create_pool(job, len(inputs), max_useful_workers)
        indexed_loaders = enumerate(job_input.load_item for job_input in inputs)
        for completed_count, (index, result) in enumerate(run_unordered(pool, indexed_loaders), 1):
            if isinstance(result, EarguardError):
                raise type(result)(f"{inputs[index].name}: {result}") from result
            if isinstance(result, Exception):
                raise result
            self.on_progress(stage, completed_count, len(inputs))
            yield index, result
