"""A worker pool on an existing Ray cluster, reached from one of its nodes or through Ray Client (`ray://`)."""

import os
import pickle
import secrets
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from earguard.errors import ModelError, UsageError
from earguard.jobs.base import Job
from earguard.jobs.worker import run_cached_job
from earguard.optional_dependencies import import_optional

_MAX_RETRIES = 3
_ITEMS_PER_CPU = 2
"""Oversubscription, which hides network latency."""
_NEW_CLUSTER_ADDRESSES = ("", "local")
"""With these addresses, `ray.init` can start a new cluster instead of connecting to one."""
_CLIENT_SCHEME = "ray://"


@contextmanager
def connect_to_ray(address: str) -> Iterator[Any]:
    """Yield the module `ray` with an open connection. An existing connection is reused, and stays open.

    Raises:
        UsageError: If no cluster is reachable at `address`.
    """
    if address in _NEW_CLUSTER_ADDRESSES:
        raise UsageError(
            f"--ray requires the address of a running Ray cluster, not {address!r}; omit it to use local CPUs"
        )
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray = import_optional("ray", "ray")
    if ray.is_initialized():
        yield ray
        return
    try:
        try:
            ray.init(address, log_to_driver=False, logging_level="ERROR")
        except (ConnectionError, RuntimeError, ValueError) as error:
            hint = f". Outside the cluster, use {_CLIENT_SCHEME}HOST:10001; a plain address works only on a node"
            message = f"cannot reach a Ray cluster at {address}: {str(error).rstrip('.')}"
            raise UsageError(message if address.startswith(_CLIENT_SCHEME) else message + hint) from error
        yield ray
    finally:
        ray.shutdown()


class RayPool:
    """A pool that runs items as Ray tasks, and retries an item if its worker or node dies.

    Every node must have earguard installed, and must be able to load the job's models by name.

    Jobs, items and results are transferred as pickled bytes. The Ray Client server would otherwise unpickle each of
    them, and import PyTorch and the user's modules on the head node.

    Raises:
        UsageError: If no cluster is reachable at `address`, or if the job needs a GPU and the cluster has none.
    """

    def __init__(self, job: Job, address: str) -> None:
        with ExitStack() as exit_stack:
            self._ray = exit_stack.enter_context(connect_to_ray(address))
            needs_gpu = (job.device or "").startswith("cuda")
            if needs_gpu and not self._ray.cluster_resources().get("GPU"):
                raise UsageError(f"the Ray cluster at {address} has no GPU")
            self._job_id = secrets.token_hex(8)
            self._job_reference = self._ray.put(_serialize_value(job))
            # max_calls=0 makes Ray reuse GPU workers, which keeps their models loaded.
            create_task = self._ray.remote(num_gpus=int(needs_gpu), max_retries=_MAX_RETRIES, max_calls=0)
            self._remote_task = create_task(_run_task)
            self._connection = exit_stack.pop_all()

    @property
    def capacity(self) -> int:
        return _ITEMS_PER_CPU * max(1, int(self._ray.cluster_resources().get("CPU", 1)))

    def submit(self, item: Any) -> Future[Any]:
        result_reference = self._remote_task.remote(self._job_id, self._job_reference, _serialize_value(item))
        result_future: Future[Any] = Future()
        result_reference.future().add_done_callback(partial(_forward_result, result_future))
        return result_future

    def close(self) -> None:
        self._connection.close()


def _serialize_value(value: object) -> bytes:
    """Pickle `value`, including the code of any function or class that is defined in a notebook or a script."""
    content: bytes = import_optional("ray.cloudpickle", "ray").dumps(value)
    return content


def _forward_result(result_future: Future[Any], task_future: Future[bytes]) -> None:
    try:
        result_future.set_result(pickle.loads(task_future.result()))
    except Exception as error:
        result_future.set_exception(error)


def _run_task(job_id: str, serialized_job: bytes, serialized_item: bytes) -> bytes:
    try:
        result = run_cached_job(job_id, _deserialize_job(serialized_job), pickle.loads(serialized_item))
    except Exception as error:
        result = error  # Ray would wrap a raised exception, and add the traceback to its message.
    return _serialize_value(result)


def _deserialize_job(serialized_job: bytes) -> Job:
    try:
        job: Job = pickle.loads(serialized_job)
    except (ImportError, AttributeError) as error:
        raise ModelError(f"a Ray worker cannot import the job's code; install it on every node: {error}") from error
    return job
