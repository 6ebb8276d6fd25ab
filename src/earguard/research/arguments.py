"""Conversion of the arguments that `attack` and `benchmark` share."""

from typing import Any

from earguard.errors import UsageError
from earguard.jobs.pools import WorkerConfig


def to_list(value: object) -> list[Any]:
    """Return the items of a list or a tuple, no items for None, and any other value as the only item."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def create_worker_config(jobs: int | None, ray: str | None) -> WorkerConfig:
    """Default to the calling process, where a user's objects need not be picklable and can be debugged."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, got {jobs}")
    if jobs is None and ray is None:
        return WorkerConfig(count=1)
    return WorkerConfig(jobs, ray)
