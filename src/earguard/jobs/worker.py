"""The entry point in a worker process, which caches the job and its models between items."""

import logging
import sys
from contextlib import redirect_stdout
from typing import Any

from earguard.jobs.base import Job, ignore_progress

_job_cache: dict[str, Job] = {}
"""Contains at most one job, so that a reused worker releases the previous job's models."""


def run_cached_job(job_id: str, job: Job, item: Any) -> Any:
    """Process `item` with the first copy of `job` that this process received for `job_id`."""
    if job_id not in _job_cache:
        logging.getLogger("earguard").setLevel(logging.ERROR)  # Otherwise every worker repeats each warning.
        _job_cache.clear()
        _job_cache[job_id] = job
    # A local worker inherits the parent's standard output, which is reserved for results.
    with redirect_stdout(sys.stderr):
        return _job_cache[job_id](item, ignore_progress)
