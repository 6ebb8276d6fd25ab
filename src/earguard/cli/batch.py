"""Processing of entries in a worker pool or a thread pool, with one error line for each entry that fails."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from earguard.cli.inputs import SourceProvider
from earguard.cli.output import ProgressReporter
from earguard.corpus.entry import Entry

if TYPE_CHECKING:
    from earguard.audio import AudioSource
    from earguard.jobs.base import Job
    from earguard.jobs.pools import WorkerConfig

_DEFAULT_MIN_CLIPS_PER_WORKER = 20


@contextmanager
def map_entries(
    job: Job,
    entries: list[Entry],
    worker_config: WorkerConfig,
    reporter: ProgressReporter,
    *,
    get_argument: Callable[[Entry], object],
    min_clips_per_worker: int = _DEFAULT_MIN_CLIPS_PER_WORKER,
    source_provider: SourceProvider | None = None,
    on_error: Callable[[Entry, Exception], object] | None = None,
    cached_results: Mapping[int, object] | None = None,
) -> Iterator[Iterator[tuple[Entry, Any]]]:
    """Run `job` on each entry. The workers are stopped when the context exits.

    Args:
        job: Takes items of the form `(source, argument)`.
        entries: The clips. Each is read only when a worker is available for it.
        worker_config: Selects this process, worker processes or a Ray cluster.
        reporter: Prints the errors and shows the job's progress messages.
        get_argument: Returns the second element of an entry's item.
        min_clips_per_worker: The number of clips that amortizes the startup of a worker, if `--jobs` is not set.
        source_provider: Provides the first element of each item.
        on_error: Called for each entry that fails, after its error is printed.
        cached_results: The results of an earlier run, by entry index. Those entries are not run.

    Yields:
        An iterator over the entries that succeed and their results, in input order.
    """
    from earguard.jobs.runner import restore_order, run_unordered

    provider = source_provider or SourceProvider()
    cached_results = cached_results or {}
    pending_count = len(entries) - len(cached_results)
    max_useful_workers = pending_count // min_clips_per_worker
    pool = worker_config.create_pool(job, pending_count, max_useful_workers, reporter.set_description)
    is_cluster = worker_config.ray_address is not None

    def load_item(entry: Entry) -> tuple[AudioSource, object]:
        source = provider.get_source(entry, other_process=pool.capacity > 1, other_machine=is_cluster)
        return source, get_argument(entry)

    def iter_successes(results: Iterable[Any]) -> Iterator[tuple[Entry, Any]]:
        for entry, result in zip(entries, results, strict=True):
            if isinstance(result, Exception):
                reporter.print_error(entry.path, result)
                if on_error is not None:
                    on_error(entry, result)
            else:
                yield entry, result

    item_loaders = (
        (index, partial(load_item, entry)) for index, entry in enumerate(entries) if index not in cached_results
    )
    with closing(run_unordered(pool, item_loaders)) as indexed_results:
        yield iter_successes(restore_order(chain(cached_results.items(), indexed_results)))


def read_entries[Value](
    entries: list[Entry], read_entry: Callable[[Entry], Value], *, thread_count: int | None = None
) -> list[Value]:
    """Call `read_entry` on each entry in a thread pool. Return the values of those that succeed, in input order."""
    values = []
    with ProgressReporter("Reading", len(entries)) as reporter, ThreadPoolExecutor(thread_count) as executor:
        try:
            futures = [executor.submit(read_entry, entry) for entry in entries]
            for entry, future in zip(entries, futures, strict=True):
                try:
                    values.append(future.result())
                    reporter.advance_progress()
                except Exception as error:
                    reporter.print_error(entry.path, error)
        finally:
            executor.shutdown(cancel_futures=True)
    return values
