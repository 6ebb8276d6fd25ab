"""Limits on the uploads in progress. They hold no queue slot, so a stalled socket cannot block other clients."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from earguard.errors import LimitError
from earguard.serve import Limits

MAX_OVERHEAD_BYTES = 2**20
"""The allowance for text fields and multipart boundaries, in addition to `Limits.max_bytes`."""


class UploadBudget:
    """Bounds the count and the memory of uploads. At either limit, the one that has been idle longest times out."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._max_total_bytes = limits.max_queue_size * (limits.max_bytes + MAX_OVERHEAD_BYTES)
        self._byte_counts: dict[asyncio.Timeout, int] = {}
        """In order of the last received data."""
        self._total_bytes = 0

    @property
    def upload_count(self) -> int:
        return len(self._byte_counts)

    def validate_size(self, byte_count: int) -> None:
        if byte_count > self._limits.max_bytes:
            raise LimitError(f"the audio exceeds the size limit (--max-bytes={self._limits.max_bytes})")

    @asynccontextmanager
    async def track_upload(self) -> AsyncIterator[Callable[[int], None]]:
        """Yield a function that records the size of each received chunk.

        Raises:
            TimeoutError: The upload timeout expired, or the upload was evicted.
        """
        async with asyncio.timeout(self._limits.upload_timeout_s) as timeout:

            def record_bytes(byte_count: int) -> None:
                if timeout in self._byte_counts:
                    self._byte_counts[timeout] = self._byte_counts.pop(timeout) + byte_count
                    self._total_bytes += byte_count
                    self._evict_idle_uploads()

            self._byte_counts[timeout] = 0
            try:
                self._evict_idle_uploads()
                yield record_bytes
            finally:
                self._total_bytes -= self._byte_counts.pop(timeout, 0)

    def _evict_idle_uploads(self) -> None:
        while self.upload_count > self._limits.max_upload_count or self._total_bytes > self._max_total_bytes:
            timeout = next(iter(self._byte_counts))
            self._total_bytes -= self._byte_counts.pop(timeout)
            if not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time())
