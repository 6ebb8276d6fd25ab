"""Running attacks through a cache, so that an interrupted run resumes and no attack is repeated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from earguard.attacks.harness import AttackResult
from earguard.audio import Audio
from earguard.errors import EarguardError
from earguard.jobs.runner import restore_order


@dataclass(frozen=True)
class AttackRequest:
    """One clip to attack. Its audio is read on demand, so that a large batch is not held in memory."""

    name: str
    """Identifies the request, for example as the name of its output file."""
    read_carrier: Callable[[], Audio]
    target: str | None = None

    def load_item(self) -> tuple[Audio, str | None]:
        """Return the carrier and the target, which form one item of an `AttackJob`."""
        return self.read_carrier(), self.target


class AttackCache[Request, Key, Entry](Protocol):
    """Persistent storage of attack results, both successes and failures."""

    def create_key(self, request: Request) -> Key:
        """Return a key that covers every input that determines the result. It is called once per request."""
        ...

    def read_entry(self, key: Key) -> Entry | None:
        """Return the stored entry, or None on a cache miss."""
        ...

    def write_entry(self, key: Key, result: AttackResult) -> Entry:
        """Store `result`, and return the entry that `read_entry` returns from now on."""
        ...


type AttackExecutor[Request] = Callable[[Sequence[Request]], Iterable[tuple[int, AttackResult | Exception]]]
"""Runs a non-empty sequence of requests, and yields each index with its result or error, in completion order."""


def iter_cached_attacks[Request, Key, Entry](
    requests: Sequence[Request], cache: AttackCache[Request, Key, Entry], executor: AttackExecutor[Request]
) -> Iterator[Entry | Exception]:
    """Look up all requests in `cache`, and run the misses on `executor`.

    Each result is written as soon as it completes. An error in creating a key, running an attack or writing its
    result affects only that request and is not cached. An exception that `cache.read_entry` or `executor` raises ends
    the run; all lookups precede the first attack.

    Returns:
        An iterator over the cache entry or the error of each request, in the order of `requests`.
    """
    lookup_results: dict[int, Entry | Exception] = {}
    pending_keys: dict[int, Key] = {}
    for index, request in enumerate(requests):
        try:
            key = cache.create_key(request)
        except Exception as error:
            lookup_results[index] = error
            continue
        entry = cache.read_entry(key)
        if entry is None:
            pending_keys[index] = key
        else:
            lookup_results[index] = entry

    pending_indices = list(pending_keys)
    pending_requests = [requests[index] for index in pending_indices]
    completions = executor(pending_requests) if pending_requests else ()

    def iter_indexed_entries() -> Iterator[tuple[int, Entry | Exception]]:
        yield from lookup_results.items()
        for pending_index, result in completions:
            request_index = pending_indices[pending_index]
            yield request_index, _write_result(cache, pending_keys[request_index], result)

    return restore_order(iter_indexed_entries())


def run_cached_attacks[Request, Key, Entry](
    requests: Sequence[Request], cache: AttackCache[Request, Key, Entry], executor: AttackExecutor[Request]
) -> list[Entry]:
    """Return the entries of `iter_cached_attacks`, or raise its first error."""
    entries = []
    for entry in iter_cached_attacks(requests, cache, executor):
        if isinstance(entry, Exception):
            raise entry
        entries.append(entry)
    return entries


def create_serial_executor[Request](attack_function: Callable[[Request], AttackResult]) -> AttackExecutor[Request]:
    """Return an executor that calls `attack_function` on one request at a time, in this process."""

    def execute_requests(requests: Sequence[Request]) -> Iterator[tuple[int, AttackResult | Exception]]:
        for index, request in enumerate(requests):
            try:
                result = attack_function(request)
            except Exception as error:
                yield index, error
            else:
                yield index, result

    return execute_requests


def _write_result[Request, Key, Entry](
    cache: AttackCache[Request, Key, Entry], key: Key, result: AttackResult | Exception
) -> Entry | Exception:
    if isinstance(result, Exception):
        return result
    try:
        return cache.write_entry(key, result)
    except (OSError, EarguardError) as error:
        return error
