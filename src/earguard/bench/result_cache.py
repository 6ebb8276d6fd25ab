"""A content-addressed cache of benchmark results on disk."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from earguard.tensor_io import load_tensors, save_tensors

_SCHEMA_VERSION = 1
_DIGEST_LENGTH = 32


@dataclass(frozen=True)
class CacheEntry:
    """The content of one cache file."""

    value: Any
    """JSON-serializable."""
    tensors: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class ResultCache:
    """One file for each entry, in a subdirectory for each namespace. Concurrent runs may share a directory.

    A key is a JSON-serializable value that contains everything that determines the result.
    """

    directory: Path

    def get_path(self, namespace: str, key: object) -> Path:
        return self.directory / namespace / f"{compute_digest(key)}.safetensors"

    def read_entry(self, namespace: str, key: object) -> CacheEntry | None:
        """Return the entry, or None on a cache miss."""
        path = self.get_path(namespace, key)
        if not path.exists():
            return None
        tensors, metadata = load_tensors(path, namespace, _SCHEMA_VERSION)
        # Without the copies, every file would stay memory-mapped.
        return CacheEntry(metadata["value"], {name: tensor.clone() for name, tensor in tensors.items()})

    def write_entry(self, namespace: str, key: object, entry: CacheEntry) -> None:
        save_tensors(self.get_path(namespace, key), entry.tensors, namespace, _SCHEMA_VERSION, {"value": entry.value})


def compute_digest(value: object) -> str:
    """Return a truncated SHA-256 of bytes, or of a JSON-serializable value."""
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]
