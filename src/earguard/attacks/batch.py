"""Attacking a batch of clips into one output directory, with a journal that makes the run resumable."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

from earguard.attacks.harness import AttackRecord, AttackResult
from earguard.attacks.job import MAX_UNIVERSAL_CARRIER_COUNT, AttackJob
from earguard.attacks.runner import AttackRequest, iter_cached_attacks
from earguard.errors import EarguardError
from earguard.jobs.base import ProgressCallback
from earguard.jobs.journal import Journal
from earguard.jobs.pools import WorkerConfig
from earguard.jobs.runner import run_unordered


class JournalRecord(AttackRecord):
    """The result that the journal stores for one clip."""

    success: bool


class _JournalKey(NamedTuple):
    output_name: str
    serialized_request: dict[str, Any]


@dataclass(frozen=True)
class _JournalCache:
    """An `AttackCache` that also saves each adversarial clip in the journal's output directory."""

    job: AttackJob
    journal: Journal

    def create_key(self, request: AttackRequest) -> _JournalKey:
        return _JournalKey(request.name, self.job.serialize_request([request.read_carrier()], request.target))

    def read_entry(self, key: _JournalKey) -> JournalRecord | None:
        return cast(JournalRecord | None, self.journal.load_result(key.output_name, key.serialized_request))

    def write_entry(self, key: _JournalKey, result: AttackResult) -> JournalRecord:
        record: JournalRecord = {"success": result.success, **result.to_dict()}
        self.journal.save_result(key.output_name, key.serialized_request, dict(record), result.wav)
        return record


def run_attack_batch(
    job: AttackJob,
    requests: Sequence[AttackRequest],
    journal: Journal,
    worker_config: WorkerConfig,
    on_progress: ProgressCallback,
) -> Iterator[JournalRecord | Exception]:
    """Run the requests that `journal` does not hold, and save each success under the name of its request.

    Returns:
        An iterator over the record or the error of each request, in the order of `requests`.

    Raises:
        UsageError: An output file exists and is not from this run. No attack has started then.
    """

    def execute_requests(pending_requests: Sequence[AttackRequest]) -> Iterator[tuple[int, AttackResult | Exception]]:
        pending_count = len(pending_requests)
        pool = worker_config.create_pool(job, pending_count, pending_count, on_progress)
        return run_unordered(pool, enumerate(request.load_item for request in pending_requests))

    return iter_cached_attacks(requests, _JournalCache(job, journal), execute_requests)


def fit_universal_perturbation(
    job: AttackJob, requests: Sequence[AttackRequest], journal: Journal, on_progress: ProgressCallback
) -> AttackJob:
    """Fit a universal attack on the first carriers, unless `journal` holds the result, and save it beside the clips.

    Returns:
        A copy of `job` with `universal_perturbation` set, or `job` itself if no carrier is readable.
    """
    carriers = []
    for request in requests[:MAX_UNIVERSAL_CARRIER_COUNT]:
        with suppress(EarguardError):  # `run_attack_batch` reports the error for this request.
            carriers.append(request.read_carrier())
    if not carriers:
        return job
    output_name = f"{job.method}.safetensors"
    serialized_request = job.serialize_request(carriers)
    if journal.load_result(output_name, serialized_request) is None:
        for request in requests:
            journal.check_output_absent(request.name)
        journal.save_result(output_name, serialized_request, {}, job.fit_perturbation(carriers, on_progress))
    return replace(job, universal_perturbation=(journal.output_directory / output_name).read_bytes())
