"""A write-ahead journal for an output directory, so that an interrupted job can resume."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any, Self, TypedDict

from filelock import FileLock, Timeout

from earguard.atomic_write import write_atomic
from earguard.corpus.discovery import JOURNAL_DIRECTORY_NAME
from earguard.errors import UsageError
from earguard.schema import check_schema_version

_SCHEMA_VERSION = 1
_LOCK_FILENAME = "lock"


class _Record(TypedDict):
    """The stored JSON object of a completed item."""

    schema: int
    request: dict[str, Any]
    result: dict[str, Any]
    sha256: str | None
    """The digest of the output file, or None if the item has no output."""


class Journal:
    """A log of completed items. As a context manager, it holds an exclusive lock on the output directory.

    An item is identified by `name`, the filename of its output in `output_directory`. The output is staged,
    then the record is written, and then the output is moved to its final path. Writing the record is the commit.
    """

    def __init__(self, output_directory: Path) -> None:
        self.output_directory = output_directory
        self._journal_directory = output_directory / JOURNAL_DIRECTORY_NAME
        self._lock = FileLock(self._journal_directory / _LOCK_FILENAME, blocking=False)

    def __enter__(self) -> Self:
        self._journal_directory.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout as error:
            raise UsageError(f"another run is writing to {self.output_directory}") from error
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._lock.release()
        if set(os.listdir(self._journal_directory)) <= {_LOCK_FILENAME}:
            shutil.rmtree(self._journal_directory, ignore_errors=True)

    def load_result(self, name: str, request: dict[str, Any]) -> dict[str, Any] | None:
        """Return the result that was saved for `name` with an equal `request`, or None if the item must be run.

        It also completes an interrupted commit.

        Raises:
            UsageError: If the output path exists, but was modified or belongs to a different request.
        """
        record = self._read_record(name)
        if record is not None and record["request"] == request:
            self._publish_staged_output(name, record["sha256"])
            if _hash_file(self.output_directory / name) == record["sha256"]:
                return dict(record["result"])
        self.check_output_absent(name)
        return None

    def save_result(self, name: str, request: dict[str, Any], result: dict[str, Any], output: bytes | None) -> None:
        """Commit an item.

        Args:
            name: The output filename.
            request: The JSON-serializable inputs that determine the result.
            result: The JSON-serializable result.
            output: The content of the output file, or None if the item has none.

        Raises:
            UsageError: If a different file exists at the output path. That file is never replaced.
        """
        sha256 = None
        if output is not None:
            write_atomic(self._get_staged_path(name), output)
            sha256 = hashlib.sha256(output).hexdigest()
        record: _Record = {"schema": _SCHEMA_VERSION, "request": request, "result": result, "sha256": sha256}
        write_atomic(self._get_record_path(name), json.dumps(record).encode())
        # The recovery path also publishes the output, so a resumed run and an uninterrupted run behave identically.
        self.load_result(name, request)

    def check_output_absent(self, name: str) -> None:
        """Raise `UsageError` if anything exists at the output path, including a dangling symlink."""
        output_path = self.output_directory / name
        if os.path.lexists(output_path):
            raise UsageError(f"{output_path} exists and is not from this same run; remove it, or choose another --out")

    def _publish_staged_output(self, name: str, expected_sha256: str | None) -> None:
        output_path = self.output_directory / name
        staged_path = self._get_staged_path(name)
        if expected_sha256 and not os.path.lexists(output_path) and _hash_file(staged_path) == expected_sha256:
            staged_path.replace(output_path)

    def _read_record(self, name: str) -> _Record | None:
        record_path = self._get_record_path(name)
        try:
            record: _Record = json.loads(record_path.read_bytes())
        except FileNotFoundError, ValueError:
            return None
        check_schema_version(record_path, record.get("schema"), _SCHEMA_VERSION)
        return record

    def _get_record_path(self, name: str) -> Path:
        return self._journal_directory / f"{name}.json"

    def _get_staged_path(self, name: str) -> Path:
        return self._journal_directory / f"{name}.new"


def _hash_file(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
