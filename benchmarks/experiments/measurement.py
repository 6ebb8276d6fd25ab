"""Measurement of run time and memory, for Python calls and for `earguard` subprocesses."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from earguard.bench.context import RunContext

BYTES_PER_GB = 1e9

_CLI_COMMAND = (sys.executable, "-m", "earguard")
_MEMORY_POLL_INTERVAL_S = 0.02
_SHUTDOWN_TIMEOUT_S = 120


@dataclass(frozen=True)
class CommandResult:
    """The outcome of one `earguard` command."""

    exit_status: int
    stdout: str
    elapsed_s: float
    peak_memory_gb: float
    """The peak resident memory of the main process, without its workers."""

    def validate_exit_status(self, allowed_statuses: Collection[int] = (0, 1)) -> None:
        """Raise unless the command finished. Status 1 is a negative result, such as a flagged clip."""
        if self.exit_status not in allowed_statuses:
            raise RuntimeError(f"earguard exited with status {self.exit_status}; expected one of {allowed_statuses}")


@dataclass(frozen=True)
class ServerProcess:
    """A running `earguard serve`."""

    process: psutil.Process
    port: int


def time_call[Value](function: Callable[[], Value]) -> tuple[Value, float]:
    """Return the function's result and its run time in seconds."""
    start_time = time.perf_counter()
    value = function()
    return value, time.perf_counter() - start_time


def forward_options(context: RunContext, *flags: str) -> list[str]:
    """Return command-line arguments for those of `flags` (--device, --jobs, --ray) that the benchmark was given."""
    workers = context.worker_config
    values = {"--device": context.device, "--jobs": workers.count, "--ray": workers.ray_address}
    return [f"{flag}={values[flag]}" for flag in flags if values[flag] is not None]


def run_command(*arguments: object, timeout_s: float = 3600) -> CommandResult:
    """Run `earguard` in a subprocess."""
    start_time = time.perf_counter()
    peak_bytes = 0

    def poll_memory() -> None:
        # The kernel's own peak would include the memory of this process, from before the exec.
        nonlocal peak_bytes
        with suppress(psutil.NoSuchProcess):
            while process.poll() is None:
                peak_bytes = max(peak_bytes, process.memory_info().rss)
                time.sleep(_MEMORY_POLL_INTERVAL_S)

    with psutil.Popen([*_CLI_COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        threading.Thread(target=poll_memory, daemon=True).start()
        try:
            stdout, _ = process.communicate(timeout=timeout_s)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    return CommandResult(process.returncode, stdout, time.perf_counter() - start_time, peak_bytes / BYTES_PER_GB)


@contextmanager
def run_server(*arguments: object) -> Iterator[ServerProcess]:
    """Start `earguard serve` on a free port, wait until it listens, and stop it on exit."""
    command = [*_CLI_COMMAND, "serve", "--port", "0", *map(str, arguments)]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address_line = next(line for line in process.stderr if line.startswith("Listening"))
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield ServerProcess(process, int(address_line.rpartition(":")[2]))
        finally:
            process.terminate()
            process.wait(_SHUTDOWN_TIMEOUT_S)
