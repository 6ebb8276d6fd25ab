"""Storage of flagged clips for later analysis."""

import hashlib
import json
import threading
from datetime import UTC, datetime
from pathlib import Path

from earguard.atomic_write import write_atomic
from earguard.errors import LimitError
from earguard.guard.result import Result

_MAX_TOTAL_GB = 10
_DIGEST_LENGTH = 32


class Quarantine:
    """A directory with the uploaded bytes of each clip in `DIGEST.audio`, and its result in `DIGEST.json`.

    File names never depend on the name that the client sent. It is thread-safe.
    """

    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._directory = directory
        self._lock = threading.Lock()
        self._total_bytes = sum(path.stat().st_size for path in directory.glob("*.audio"))

    def save_clip(self, audio: bytes, result: Result) -> None:
        """Store a clip, unless the same bytes are already stored.

        Raises:
            LimitError: The clip would exceed the size limit of the directory.
        """
        digest = hashlib.sha256(audio).hexdigest()[:_DIGEST_LENGTH]
        audio_path = self._directory / f"{digest}.audio"
        record_path = self._directory / f"{digest}.json"
        received_at = datetime.now(UTC).isoformat(timespec="seconds")
        record = result.to_dict() | {"path": audio_path.name, "received": received_at}
        with self._lock:
            if record_path.exists():
                return
            if self._total_bytes + len(audio) > _MAX_TOTAL_GB * 10**9:
                raise LimitError(
                    f"{self._directory} reached the quarantine limit of {_MAX_TOTAL_GB} GB; "
                    "delete its files and restart the server"
                )
            write_atomic(audio_path, audio, private=True)
            self._total_bytes += len(audio)
            write_atomic(record_path, json.dumps(record).encode() + b"\n", private=True)
