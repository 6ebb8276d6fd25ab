"""The background event loop of the remote engines. Asynchronous I/O gives each call a total deadline."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import ContextVar
from functools import cache
from typing import Any

future_waiter: ContextVar[Callable[[Future[Any]], Any]] = ContextVar("future_waiter", default=Future.result)
"""Blocks until a remote call returns. The server substitutes a function that runs other checks in the meantime."""

_loop_lock = threading.Lock()


def run_coroutine[Value](coroutine: Coroutine[Any, Any, Value]) -> Value:
    """Run `coroutine` on the background loop, and return its result. If the wait is interrupted, it is cancelled."""
    with _loop_lock:
        loop = _start_event_loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        result: Value = future_waiter.get()(future)
    finally:
        future.cancel()
    return result


@cache
def _start_event_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Start one loop for each `process_id`, because a forked process does not inherit the loop's thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="earguard-remote", daemon=True).start()
    return loop
