"""Scheduling of the checks of one worker, each of which has its own thread."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import count
from typing import Any


class CheckCancelledError(Exception):
    """Unwinds the thread of a check whose request was abandoned."""


class Lane:
    """A fair lock: among the waiting checks, the one with the lowest ticket runs next."""

    def __init__(self) -> None:
        self.condition = threading.Condition()
        self.tickets = count()
        self.waiting_tickets: set[int] = set()
        self.is_occupied = False


class ScheduledCheck:
    """The state of one check in a lane. Only `cancel` may be called from another thread than the check's own.

    Args:
        lane: The lane to run in.
        is_long: Whether the check moves to the end of the lane after each segment, which gives round-robin order.
        yields_during_io: Whether other checks may use the lane while this one waits for a remote recognizer.
    """

    def __init__(self, lane: Lane, *, is_long: bool, yields_during_io: bool) -> None:
        self._lane = lane
        self._is_long = is_long
        self._yields_during_io = yields_during_io
        self._is_cancelled = False
        self._holds_lane = False
        with lane.condition:
            self._ticket = next(lane.tickets)

    def cancel(self) -> None:
        """Make the check raise `CheckCancelledError`: immediately if it is waiting, or else after its segment."""
        with self._lane.condition:
            self._is_cancelled = True
            self._lane.condition.notify_all()

    @contextmanager
    def occupy_lane(self) -> Iterator[None]:
        self._acquire_lane()
        try:
            yield
        finally:
            self._release_lane()

    def end_segment(self, _processed_s: float) -> None:
        """The `on_progress` callback of the check."""
        if self._is_cancelled:
            raise CheckCancelledError
        if self._is_long:
            with self._lane.condition:
                self._ticket = next(self._lane.tickets)
                self._release_lane()
                self._acquire_lane()

    def wait_for_future(self, future: Future[Any]) -> Any:
        """The `future_waiter` of the check."""
        future.add_done_callback(self._notify_waiters)
        if self._yields_during_io:
            self._release_lane()
        with self._lane.condition:
            self._lane.condition.wait_for(lambda: future.done() or self._is_cancelled)
        if self._is_cancelled:
            raise CheckCancelledError
        result = future.result()
        if self._yields_during_io:
            self._acquire_lane()
        return result

    def _notify_waiters(self, _future: Future[Any]) -> None:
        with self._lane.condition:
            self._lane.condition.notify_all()

    def _acquire_lane(self) -> None:
        lane = self._lane
        with lane.condition:
            lane.waiting_tickets.add(self._ticket)
            lane.condition.wait_for(
                lambda: self._is_cancelled or (not lane.is_occupied and self._ticket == min(lane.waiting_tickets))
            )
            lane.waiting_tickets.remove(self._ticket)
            if self._is_cancelled:
                lane.condition.notify_all()
                raise CheckCancelledError
            lane.is_occupied = True
            self._holds_lane = True

    def _release_lane(self) -> None:
        with self._lane.condition:
            if self._holds_lane:
                self._holds_lane = False
                self._lane.is_occupied = False
                self._lane.condition.notify_all()
