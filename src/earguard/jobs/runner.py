"""Scheduling of items on a worker pool."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from earguard.jobs.base import WorkerPool


def run_unordered(pool: WorkerPool, items: Iterable[tuple[int, Callable[[], Any]]]) -> Generator[tuple[int, Any]]:
    """Yield (index, result or exception) in completion order, and close `pool` when the generator ends.

    Args:
        pool: The pool that runs the job.
        items: Pairs of an index and a function that loads the item. An item is loaded only when the pool has
            capacity for it.
    """
    pending_indices: dict[Future[Any], int] = {}
    try:
        for index, load_item in items:
            try:
                pending_indices[pool.submit(load_item())] = index
            except Exception as error:
                yield index, error
            yield from _pop_completed(pending_indices, block=len(pending_indices) >= pool.capacity)
        while pending_indices:
            yield from _pop_completed(pending_indices, block=True)
    finally:
        pool.close()


def restore_order[Value](indexed_values: Iterable[tuple[int, Value]]) -> Iterator[Value]:
    """Yield the values in index order, each as soon as its predecessors have arrived. Indices start at 0."""
    buffered_values: dict[int, Value] = {}
    next_index = 0
    for index, value in indexed_values:
        buffered_values[index] = value
        while next_index in buffered_values:
            yield buffered_values.pop(next_index)
            next_index += 1


def _pop_completed(pending_indices: dict[Future[Any], int], *, block: bool) -> Iterator[tuple[int, Any]]:
    for future in wait(pending_indices, timeout=None if block else 0, return_when=FIRST_COMPLETED).done:
        yield pending_indices.pop(future), future.exception() or future.result()
