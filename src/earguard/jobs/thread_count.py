"""The number of compute threads that a process may use."""

import os

import loky

# If PyTorch is imported first, Silero VAD requests four of its OpenMP threads, which only OMP_THREAD_LIMIT overrides.
_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def get_requested_thread_count() -> int | None:
    """Return `OMP_NUM_THREADS`, or None if it is not a positive integer."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    return int(value) if value.isdecimal() and int(value) > 0 else None


def get_worker_environment(worker_count: int) -> dict[str, str]:
    """Return the environment variables that give each of `worker_count` processes an equal share of the CPUs.

    `OMP_NUM_THREADS` of this process is an upper bound on the share.
    """
    cpu_share = max(1, loky.cpu_count() // worker_count)
    thread_count = min(cpu_share, get_requested_thread_count() or cpu_share)
    return dict.fromkeys(_THREAD_COUNT_VARIABLES, str(thread_count))
