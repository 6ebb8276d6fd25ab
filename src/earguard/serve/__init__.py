"""The HTTP and Wyoming servers. This module holds their settings, and imports no optional dependency."""

from dataclasses import dataclass
from enum import StrEnum


class AttackAction(StrEnum):
    """The response to a transcription request whose verdict is `attacked`."""

    BLOCK = "block"
    """Return an error without text."""
    DROP = "drop"
    """Return empty text with status 200, also for an unverified clip."""
    RESTORE = "restore"
    """Return the restored transcript."""
    FLAG = "flag"
    """Return the recognizer's transcript, which the attacker controls, with the verdict."""


@dataclass(frozen=True)
class Limits:
    """The resource limits of both servers."""

    max_bytes: int = 25 * 2**20
    """The maximum size of one encoded clip."""
    max_duration_s: float = 3600
    max_queue_size: int = 32
    """The maximum number of clips that are queued or being checked."""
    max_upload_count: int = 256
    """The maximum number of uploads in progress."""
    idle_timeout_s: float = 30
    """The timeout of one read from a client, or of one Wyoming write."""
    upload_timeout_s: float = 300
    """The timeout of a complete upload."""
