"""Safetensors files with JSON metadata that identifies their kind and schema version."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from safetensors import SafetensorError, safe_open

from earguard.atomic_write import write_atomic
from earguard.errors import ModelError
from earguard.schema import check_schema_version

if TYPE_CHECKING:
    from torch import Tensor

_METADATA_KEY = "record"


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], kind: str, schema_version: int, metadata: Mapping[str, Any]
) -> None:
    """Write `tensors` and the JSON-serializable `metadata` to `path` atomically."""
    import safetensors.torch

    # Safetensors rejects tensors that are non-contiguous or share storage.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    header = {_METADATA_KEY: json.dumps({"kind": kind, "schema": schema_version, **metadata})}
    write_atomic(path, safetensors.torch.save(copies, header))


def load_tensors(
    path: Path, kind: str, schema_version: int, framework: Literal["pt", "numpy"] = "pt"
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Read a file that `save_tensors` wrote, as PyTorch tensors or NumPy arrays.

    Returns:
        The tensors, and the metadata including its "kind" and "schema" keys.

    Raises:
        ModelError: If the file is unreadable, or does not have the given `kind` and `schema_version`.
    """
    try:
        with safe_open(path, framework) as file:
            metadata = json.loads((file.metadata() or {}).get(_METADATA_KEY, "{}"))
            tensors = file.get_tensors()
    except (OSError, SafetensorError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {error}") from error
    if metadata.get("kind") != kind:
        raise ModelError(f"{path} is not a {kind} file that earguard wrote")
    check_schema_version(path, metadata.get("schema"), schema_version, ModelError)
    return tensors, metadata
