"""The interfaces of jobs and worker pools."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, fields
from typing import Any, Protocol

type ProgressCallback = Callable[[str], object]
"""Receives a human-readable progress message."""


def ignore_progress(message: str) -> None:
    """Discard `message`. This is the default `ProgressCallback`."""


@dataclass(frozen=True, eq=False)
class Job(ABC):
    """An operation on one item at a time. Pickling copies only the dataclass fields, never cached models."""

    device: str | None

    @abstractmethod
    def load(self) -> object:
        """Load and cache the models, or raise the error that every item would cause."""

    @abstractmethod
    def __call__(self, item: Any, on_progress: ProgressCallback) -> Any:
        """Process `item` and return its result."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class WorkerPool(Protocol):
    """An executor that runs one job on submitted items."""

    @property
    def capacity(self) -> int:
        """The number of items to keep in flight."""
        ...

    def submit(self, item: Any) -> Future[Any]:
        """Schedule `item`. A job's exception can be raised here, set on the future, or be the future's result."""
        ...

    def close(self) -> None:
        """Release the workers without waiting for running items."""
        ...
