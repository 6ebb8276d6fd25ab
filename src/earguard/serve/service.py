"""The protocol-independent service: admission control, dispatch to the workers, logging and readiness."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from earguard.audio.decode import check_duration
from earguard.errors import AudioError, BusyError, EarguardError, LimitError, UsageError
from earguard.guard.result import Result, Verdict
from earguard.recognizers.external.remote import UpstreamError
from earguard.recognizers.options import parse_engine_options
from earguard.serve import Limits
from earguard.serve.metrics import Metrics
from earguard.serve.policy import ResponsePolicy, TranscriptionResponse
from earguard.serve.quarantine import Quarantine
from earguard.serve.request_log import RequestLog
from earguard.serve.upload_budget import UploadBudget
from earguard.serve.worker import CheckRequest, Worker

MAX_SHORT_CLIP_S = 15

_ABANDONED_ERROR_CODE = "abandoned"
_INTERNAL_ERROR_CODE = "internal"
_CLIENT_ERROR_CODES = (AudioError.code, LimitError.code, UsageError.code, BusyError.code)
_CREDENTIAL_ERROR_STATUSES = (401, 403)
_FLAGGED_VERDICTS = (Verdict.ATTACKED, Verdict.UNVERIFIED)
_IO_THREAD_COUNT = 4
_RESERVED_QUEUE_DIVISOR = 4
"""A quarter of the queue is reserved for short clips."""
_READINESS_CACHE_S = 1


class RequestAbandonedError(Exception):
    """The client disconnected before its response."""


class GuardService:
    """Runs checks on workers. The constructor waits until their models are loaded.

    Args:
        workers: At least one.
        policy: Selects the content of a transcription response.
        limits: The resource limits.
        quarantine: Stores attacked and unverified clips.
    """

    def __init__(
        self, workers: Sequence[Worker], policy: ResponsePolicy, limits: Limits, quarantine: Quarantine | None = None
    ) -> None:
        self.limits = limits
        self.uploads = UploadBudget(limits)
        self.metrics = Metrics(lambda: self._queue_size, lambda: self.uploads.upload_count)
        self._workers = workers
        self._policy = policy
        self._quarantine = quarantine
        self._queue_size = 0
        self._check_counts: Counter[tuple[Worker, bool]] = Counter()
        """The checks in progress, by worker and by whether they are long."""
        self._long_clip_count = 0
        self._io_executors = {is_long: ThreadPoolExecutor(_IO_THREAD_COUNT) for is_long in (False, True)}
        self._readiness_probe: Future[None] | None = None
        self._readiness_expiry = 0.0
        for future in [worker.describe_recognizer() for worker in workers]:
            self.recognizer = future.result()

    def validate_upstream(self) -> None:
        """Send a silent clip to a remote recognizer, and update the languages. Raise `UpstreamError` on failure."""
        self._workers[0].probe_upstream(transcribes=True).result()
        self.recognizer = self._workers[0].describe_recognizer().result()

    async def find_readiness_error(self) -> str | None:
        """Return the error code that a request would get now, or None. Concurrent callers share one probe."""
        worker = next((worker for worker in self._workers if worker.is_available), None)
        if worker is None:
            return _INTERNAL_ERROR_CODE
        probe = self._readiness_probe
        if probe is None or (probe.done() and time.monotonic() > self._readiness_expiry):
            probe = self._readiness_probe = worker.probe_upstream(transcribes=False)
            self._readiness_expiry = time.monotonic() + _READINESS_CACHE_S
        try:
            await _wait_for_completion(probe)
        except EarguardError as error:
            return error.code
        return None

    def validate_queue_capacity(self) -> None:
        if self._queue_size >= self.limits.max_queue_size:
            raise BusyError(f"the request queue is full (--max-queue={self.limits.max_queue_size}); retry later")

    @contextmanager
    def acquire_queue_slot(self) -> Iterator[None]:
        """Hold a slot from the end of an upload until its response, or raise `BusyError` if none is free."""
        self.validate_queue_capacity()
        self._queue_size += 1
        try:
            yield
        finally:
            self._queue_size -= 1

    async def check_audio(self, request: CheckRequest, log: RequestLog) -> Result:
        """Check an encoded clip. Cancellation dequeues it, or stops its check after the current segment."""
        result = await self._run_check(request, log)
        if result.verdict in _FLAGGED_VERDICTS:
            _log_result(log, "flagged", result)
        return result

    async def transcribe_audio(
        self, audio: bytes, language: str | None, hints: Mapping[str, object], log: RequestLog
    ) -> TranscriptionResponse:
        """Check an encoded clip, and apply the policy.

        Args:
            audio: The encoded clip.
            language: As the client sent it.
            hints: Engine options. Those that are empty, or that the recognizer does not support, are ignored.
            log: The log of the request.
        """
        options = {
            name: value
            for name, value in hints.items()
            if value and name in self.recognizer.supported_options and (name, value) != ("model", self.recognizer.name)
        }
        parse_engine_options(options)
        result = await self._run_check(CheckRequest(audio, language=language, engine_options=options), log)
        if result.verdict in _FLAGGED_VERDICTS:
            event = "refused" if self._policy.is_refused(result) else "flagged"
            _log_result(log, event, result, self._policy.attack_action)
        is_long = result.duration > MAX_SHORT_CLIP_S
        return await self.run_io_task(lambda: self._policy.create_response(result), is_long=is_long)

    async def run_io_task[Value](self, task: Callable[[], Value], *, is_long: bool) -> Value:
        """Run a blocking `task` that uses no model. Tasks for long clips have their own threads."""
        return await _wait_for_completion(self._io_executors[is_long].submit(task))

    def report_error(self, error: Exception, log: RequestLog) -> tuple[str, str]:
        """Count and log `error`, and return its code and message for the client."""
        code = error.code if isinstance(error, EarguardError) else _INTERNAL_ERROR_CODE
        self.metrics.record_error(code)
        # The message of an unexpected exception may contain a transcript, which must not be logged.
        log.log_event(
            "error", code=code, message=str(error) if isinstance(error, EarguardError) else type(error).__name__
        )
        if code in _CLIENT_ERROR_CODES:
            return code, str(error)
        if not isinstance(error, UpstreamError):
            return code, "failed to check the clip; see the server log"
        if error.status in _CREDENTIAL_ERROR_STATUSES:
            return code, f"the upstream recognizer rejected this server's credentials (HTTP status {error.status})"
        return code, f"the upstream recognizer {error.reason}"

    def report_abandonment(self, log: RequestLog, *, is_timeout: bool) -> None:
        self.metrics.record_error(_ABANDONED_ERROR_CODE)
        message = "the upload timed out" if is_timeout else "the client disconnected"
        log.log_event("error", code=_ABANDONED_ERROR_CODE, message=message)

    async def _run_check(self, request: CheckRequest, log: RequestLog) -> Result:
        start_time = time.monotonic()
        max_short_s = min(MAX_SHORT_CLIP_S, self.limits.max_duration_s)
        if await self.run_io_task(lambda: _is_longer_than(request.audio, max_short_s), is_long=False):
            with self._acquire_long_clip_slot():
                await self.run_io_task(lambda: check_duration(request.audio, self.limits.max_duration_s), is_long=True)
                result = await self._dispatch_check(replace(request, is_long=True))
        else:
            result = await self._dispatch_check(request)
        self.metrics.record_result(result, time.monotonic() - start_time)
        if result.verdict in _FLAGGED_VERDICTS:
            await self._quarantine_clip(request.audio, result, log)
        return result

    @contextmanager
    def _acquire_long_clip_slot(self) -> Iterator[None]:
        max_count = self.limits.max_queue_size - self.limits.max_queue_size // _RESERVED_QUEUE_DIVISOR
        if self._long_clip_count >= max_count:
            raise BusyError(f"{max_count} clips of more than {MAX_SHORT_CLIP_S} s are already queued; retry later")
        self._long_clip_count += 1
        try:
            yield
        finally:
            self._long_clip_count -= 1

    async def _dispatch_check(self, request: CheckRequest) -> Result:
        """Run the check on the worker with the fewest checks in its lane, and then in the other lane."""
        is_long = request.is_long
        counts = self._check_counts
        worker = min(
            self._workers,
            key=lambda worker: (not worker.is_available, counts[worker, is_long], counts[worker, not is_long]),
        )
        counts[worker, is_long] += 1
        try:
            check = worker.submit_check(request)
            return await _wait_for_completion(check.future, check.cancel)
        finally:
            counts[worker, is_long] -= 1

    async def _quarantine_clip(self, audio: bytes, result: Result, log: RequestLog) -> None:
        quarantine = self._quarantine
        if quarantine is None:
            return
        try:
            await self.run_io_task(lambda: quarantine.save_clip(audio, result), is_long=False)
        except (OSError, EarguardError) as error:
            self.metrics.record_error("quarantine")
            log.log_event("error", code="quarantine", message=str(error))


async def run_until_disconnect[Value](
    coroutine: Coroutine[Any, Any, Value], disconnect: Coroutine[Any, Any, object]
) -> Value:
    """Await `coroutine`, or cancel it and raise `RequestAbandonedError` if `disconnect` completes first."""
    response_task = asyncio.ensure_future(coroutine)
    disconnect_task = asyncio.ensure_future(disconnect)
    try:
        await asyncio.wait([response_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        if not response_task.done():
            raise RequestAbandonedError
        return response_task.result()
    finally:
        response_task.cancel()
        disconnect_task.cancel()
        await asyncio.gather(response_task, disconnect_task, return_exceptions=True)


def _is_longer_than(audio: bytes, duration_s: float) -> bool:
    try:
        check_duration(audio, duration_s)
    except LimitError:
        return True
    return False


def _log_result(log: RequestLog, event: str, result: Result, action: str | None = None) -> None:
    log.log_event(
        event,
        verdict=result.verdict,
        reasons=result.reasons,
        on_attack=action,
        duration_s=result.duration,
        language=result.language,
        score=result.score,
        p_value=result.p_value,
    )


async def _wait_for_completion[Value](future: Future[Value], on_cancel: Callable[[], object] | None = None) -> Value:
    """Await `future` even after cancellation, so that a clip holds its queue slot as long as a thread references it."""
    # `asyncio.shield` would log the exception of an abandoned check, with its traceback.
    async_future = asyncio.wrap_future(future)
    try:
        await asyncio.wait([async_future])
    except asyncio.CancelledError:
        if on_cancel is not None:
            on_cancel()
        await asyncio.gather(async_future, return_exceptions=True)
        raise
    return async_future.result()
