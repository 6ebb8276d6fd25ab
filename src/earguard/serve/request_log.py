"""The structured log: one line of JSON for each flagged clip and each error, without transcripts or audio."""

import json
import logging
import secrets
import time
from datetime import UTC, datetime

from earguard.guard.result import SCHEMA_VERSION

_MAX_VALUE_LENGTH = 600
_logger = logging.getLogger("earguard.serve")


def log_event(event: str, **fields: object) -> None:
    """Log the fields that are not None. JSON escapes every control and non-ASCII character."""
    record = {"schema": SCHEMA_VERSION, "time": datetime.now(UTC).isoformat(timespec="milliseconds"), "event": event}
    for name, value in fields.items():
        if value is not None:
            record[name] = value[:_MAX_VALUE_LENGTH] if isinstance(value, str) else value
    _logger.log(logging.ERROR if event == "error" else logging.WARNING, "%s", json.dumps(record))


class RequestLog:
    """Adds the identity of one request to its events.

    Args:
        route: The HTTP path, or "wyoming".
        client: The IP address of the peer.
    """

    def __init__(self, route: str, client: str | None) -> None:
        self.request_id = secrets.token_hex(8)
        self._route = route
        self._client = client
        self._start_time = time.monotonic()

    def log_event(self, event: str, **fields: object) -> None:
        elapsed_s = round(time.monotonic() - self._start_time, 3)
        log_event(
            event, request_id=self.request_id, route=self._route, client=self._client, elapsed_s=elapsed_s, **fields
        )
