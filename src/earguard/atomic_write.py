"""Atomic file writes: a crash or a full disk never leaves a partial file at the destination."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_PRIVATE_MODE = 0o600
_DEFAULT_MODE = 0o666


def write_atomic(path: Path, content: bytes, *, private: bool = False) -> None:
    """Write `content` to `path` atomically. The arguments are as for `open_atomic`."""
    with open_atomic(path, private=private) as file:
        file.write(content)


@contextmanager
def open_atomic(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block exits without an exception.

    Args:
        path: The destination. Missing parent directories are created.
        private: Make the file accessible only to its owner.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        temporary_path.touch(_PRIVATE_MODE if private else _DEFAULT_MODE)
        with temporary_path.open("wb") as file:
            yield file
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
