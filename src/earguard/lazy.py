"""A value that is created on first use."""

import threading
from collections.abc import Callable
from typing import Any


class Lazy[Value]:
    """Calls `create_value` at most once, also from several threads. A pickled copy holds only `create_value`."""

    def __init__(self, create_value: Callable[[], Value]) -> None:
        self._create_value = create_value
        self._lock = threading.Lock()
        self._values: list[Value] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Lazy, (self._create_value,)

    @property
    def is_created(self) -> bool:
        return bool(self._values)

    def get_value(self) -> Value:
        with self._lock:
            if not self._values:
                self._values.append(self._create_value())
        return self._values[0]
