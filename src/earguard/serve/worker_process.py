"""A worker in a child process. The two processes exchange pickles over the child's standard input and output."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from typing import IO, Any, NoReturn

from earguard.errors import EarguardError
from earguard.serve.memory import configure_garbage_collection
from earguard.serve.request_log import log_event
from earguard.serve.worker import CheckRequest, PendingCheck, RecognizerInfo, ThreadWorker, WorkerSpec

_RESTART_DELAY_S = 1
_CHECK_METHOD = "submit_check"
_CANCEL_METHOD = "cancel"


class WorkerError(EarguardError):
    """A worker process exited, or raised an unexpected exception. The message contains no client data."""

    code = "internal"


class ProcessWorker:
    """A `ThreadWorker` in a child process, which is restarted if it exits. Its pending calls then fail.

    Args:
        spec: Pickled with its secret key, so that all workers give a clip the same verdict.
        environment: Defaults for the environment variables of the child.
        logs_warnings: Whether the child logs the warnings about its models, which all workers would repeat.
    """

    def __init__(self, spec: WorkerSpec, environment: Mapping[str, str], *, logs_warnings: bool) -> None:
        self.is_available = False
        self._startup_message = pickle.dumps((spec, logs_warnings))
        self._environment = {**environment, **os.environ}
        self._call_ids = count()
        self._lock = threading.RLock()
        self._pending_futures: dict[int, Future[Any]] = {}
        self._is_closed = False
        self._has_started = False
        # A write blocks until the child reads it, so the event loop must not perform it.
        self._write_executor = ThreadPoolExecutor(1)
        self._start_process()
        threading.Thread(target=self._supervise_process, daemon=True).start()

    def describe_recognizer(self) -> Future[RecognizerInfo]:
        return self._call_method("describe_recognizer")[1]

    def probe_upstream(self, *, transcribes: bool) -> Future[None]:
        return self._call_method("probe_upstream", transcribes=transcribes)[1]

    def submit_check(self, request: CheckRequest) -> PendingCheck:
        call_id, future = self._call_method(_CHECK_METHOD, request=request)
        return PendingCheck(future, partial(self._send_message, (call_id, _CANCEL_METHOD, {})))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._process.kill()
        self._process.wait()

    def _start_process(self) -> None:
        # The new session keeps Ctrl-C from the child, which must finish its checks during a graceful shutdown.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import run_worker; run_worker()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            start_new_session=True,
        )
        self._send_message(self._startup_message)
        self.describe_recognizer().add_done_callback(self._update_availability)

    def _update_availability(self, future: Future[RecognizerInfo]) -> None:
        error = future.exception()
        self.is_available = error is None
        if self._has_started and error is not None and self._process.returncode is None:
            # The models loaded before, so the cause may be temporary, and the supervisor tries again.
            log_event("error", code=WorkerError.code, message=f"a worker process failed to restart: {error}")
            self._process.kill()
        self._has_started |= self.is_available

    def _call_method(self, method: str, **arguments: object) -> tuple[int, Future[Any]]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            call_id = next(self._call_ids)
            self._pending_futures[call_id] = future
            self._send_message((call_id, method, arguments))
        return call_id, future

    def _send_message(self, message: object) -> None:
        assert self._process.stdin is not None
        self._write_executor.submit(_write_message, self._process.stdin, message)

    def _supervise_process(self) -> None:
        while True:
            process = self._process
            assert process.stdin is not None
            assert process.stdout is not None
            with suppress(EOFError, pickle.UnpicklingError), process.stdout:
                while True:
                    self._complete_call(*pickle.load(process.stdout))
            process.kill()
            error = WorkerError(f"a worker process exited with status {process.wait()}")
            self.is_available = False
            with suppress(OSError):
                process.stdin.close()
            self._fail_pending_calls(error)
            if self._is_closed:
                return
            if self._has_started:
                log_event("error", code=error.code, message=f"{error}; restarting it")
            time.sleep(_RESTART_DELAY_S)
            with self._lock:
                self._fail_pending_calls(error)
                if self._is_closed:
                    return
                self._start_process()

    def _complete_call(self, call_id: int, result: object, error: Exception | None) -> None:
        with self._lock:
            future = self._pending_futures.pop(call_id)
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)

    def _fail_pending_calls(self, error: Exception) -> None:
        with self._lock:
            for call_id in list(self._pending_futures):
                self._complete_call(call_id, None, error)


def run_worker() -> NoReturn:
    """The entry point of the child. It exits when its standard input ends, even if the parent was killed."""
    # A service manager sends SIGTERM to every process, but only the parent knows when the checks are finished.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library's prints must not corrupt the responses.
    write_executor = ThreadPoolExecutor(1)
    pending_checks: dict[int, PendingCheck] = {}

    def send_response(call_id: int, future: Future[Any]) -> None:
        pending_checks.pop(call_id, None)
        error = future.exception()
        response = (call_id, future.result(), None) if error is None else (call_id, None, _convert_error(error))
        write_executor.submit(_write_message, responses, response)

    with suppress(EOFError, pickle.UnpicklingError):
        startup: Future[ThreadWorker] = ThreadPoolExecutor(1).submit(_create_worker, pickle.load(sys.stdin.buffer))
        while True:
            call_id, method, arguments = pickle.load(sys.stdin.buffer)
            if method == _CANCEL_METHOD:
                if (check := pending_checks.get(call_id)) is not None:
                    check.cancel()
                continue
            if startup.exception() is not None:
                future: Future[Any] = startup
            elif method == _CHECK_METHOD:
                pending_checks[call_id] = startup.result().submit_check(**arguments)
                future = pending_checks[call_id].future
            else:
                future = getattr(startup.result(), method)(**arguments)
            future.add_done_callback(partial(send_response, call_id))
            del arguments
    os._exit(0)


def _create_worker(startup_message: bytes) -> ThreadWorker:
    spec, logs_warnings = pickle.loads(startup_message)
    if not logs_warnings:
        logging.getLogger("earguard").setLevel(logging.ERROR)
    worker = ThreadWorker(spec)
    configure_garbage_collection()
    return worker


def _convert_error(error: BaseException) -> EarguardError:
    """An unexpected exception may not be picklable, and its message may contain a transcript."""
    return error if isinstance(error, EarguardError) else WorkerError(type(error).__name__)


def _write_message(stream: IO[bytes], message: object) -> None:
    # If the other process has exited, the reader of its output detects that.
    with suppress(OSError, ValueError):
        stream.write(pickle.dumps(message))
        stream.flush()
