"""ONNX Runtime sessions on the CPU."""

from collections.abc import Mapping
from typing import Any

import loky
import onnxruntime
from numpy.typing import NDArray

from earguard.jobs.thread_count import get_requested_thread_count

_ERROR_LOG_LEVEL = 3
_MAX_THREAD_COUNT = 16


def create_session(model: bytes, weights: Mapping[str, NDArray[Any]] | None = None) -> Any:
    """Return a thread-safe session. `weights` has the values of the external initializers, which are copied."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _get_thread_count()
    options.log_severity_level = _ERROR_LOG_LEVEL
    # Each session's arena would keep the peak memory of its longest input.
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False
    # Each session has its own threads, which would otherwise spin while another session runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(weight) for name, weight in (weights or {}).items()}
    options.add_external_initializers(list(values), list(values.values()))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def _get_thread_count() -> int:
    """Return `OMP_NUM_THREADS`, which the worker pools set, or else the CPUs that a container or an affinity allows."""
    return get_requested_thread_count() or min(int(loky.cpu_count(only_physical_cores=True)), _MAX_THREAD_COUNT)
