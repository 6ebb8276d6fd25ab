"""The worker interface, and the worker that runs checks on threads of the current process."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from earguard.guard.guard import Guard
from earguard.guard.result import Result
from earguard.recognizers.external.event_loop import future_waiter
from earguard.recognizers.external.remote import RemoteRecognizer
from earguard.recognizers.options import get_supported_options
from earguard.serve.scheduler import Lane, ScheduledCheck


@dataclass(frozen=True)
class WorkerSpec:
    """What a worker needs to start. For a worker process, the guards must have loaded no model."""

    guard: Guard
    transcript_guard: Guard
    """Checks the requests that include an external transcript."""
    max_check_count: int


@dataclass(frozen=True)
class CheckRequest:
    audio: bytes = field(repr=False)
    transcript: str | None = field(default=None, repr=False)
    language: str | None = None
    engine_options: dict[str, object] = field(default_factory=dict, repr=False)
    is_long: bool = False


@dataclass(frozen=True)
class RecognizerInfo:
    name: str
    supported_options: frozenset[str]
    verifiable_languages: list[str]


class PendingCheck(NamedTuple):
    future: Future[Result]
    cancel: Callable[[], None]
    """Asks the check to stop. `future` completes once it has."""


class Worker(Protocol):
    @property
    def is_available(self) -> bool: ...

    def describe_recognizer(self) -> Future[RecognizerInfo]:
        """The future completes once the models are loaded."""
        ...

    def probe_upstream(self, *, transcribes: bool) -> Future[None]:
        """Test a remote recognizer with a health request or, with `transcribes`, with a silent clip."""
        ...

    def submit_check(self, request: CheckRequest) -> PendingCheck: ...

    def close(self) -> None: ...


class ThreadWorker:
    """Runs one short and one long check at a time, so that neither waits for the other. The constructor loads models.

    With a recognizer or a detector that is not thread-safe, they share one lane, and alternate between segments.
    """

    is_available = True

    def __init__(self, spec: WorkerSpec) -> None:
        self._spec = spec
        # A check keeps its thread while it waits. Threads are created on demand.
        self._check_executor = ThreadPoolExecutor(spec.max_check_count, "earguard-check")
        self._control_executor = ThreadPoolExecutor(1, "earguard-control")
        spec.guard.load()
        self._is_parallel = spec.guard.supports_parallel_checks()
        self._short_lane = Lane()
        self._long_lane = Lane() if self._is_parallel else self._short_lane

    def describe_recognizer(self) -> Future[RecognizerInfo]:
        guard = self._spec.guard
        recognizer = guard.get_recognizer()
        return self._control_executor.submit(
            lambda: RecognizerInfo(
                recognizer.name, get_supported_options(recognizer), guard.list_verifiable_languages()
            )
        )

    def probe_upstream(self, *, transcribes: bool) -> Future[None]:
        recognizer = self._spec.guard.get_recognizer()
        if not isinstance(recognizer, RemoteRecognizer):
            return self._control_executor.submit(lambda: None)
        return self._control_executor.submit(recognizer.check_configuration if transcribes else recognizer.check_health)

    def submit_check(self, request: CheckRequest) -> PendingCheck:
        # A long check keeps its lane during a remote call, so that long clips cannot fill the upstream's queue.
        check = ScheduledCheck(
            self._long_lane if request.is_long else self._short_lane,
            is_long=request.is_long,
            yields_during_io=self._is_parallel and not request.is_long,
        )
        return PendingCheck(self._check_executor.submit(self._run_check, request, check), check.cancel)

    def close(self) -> None:
        self._check_executor.shutdown(wait=False)
        self._control_executor.shutdown(wait=False)

    def _run_check(self, request: CheckRequest, check: ScheduledCheck) -> Result:
        guard = self._spec.guard if request.transcript is None else self._spec.transcript_guard
        with future_waiter.set(check.wait_for_future), check.occupy_lane():
            return guard.check(
                request.audio,
                transcript=request.transcript,
                language=request.language,
                engine_options=request.engine_options,
                on_progress=check.end_segment,
            )
