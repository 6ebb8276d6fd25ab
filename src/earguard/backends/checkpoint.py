"""Checkpoints in the Transformers format: their download, configuration files and weights. No code in them is run."""

import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from earguard.errors import ModelError

PINNED_REVISIONS = {
    "facebook/wav2vec2-base-960h": "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
}
"""The commits of the auxiliary models, for which the detector's thresholds were tuned."""

_WEIGHTS_FILENAME = "model.safetensors"
_SHARD_INDEX_FILENAME = "model.safetensors.index.json"
_METADATA_PATTERNS = ["*.json", "merges.txt", "*.model"]
_WEIGHTS_PATTERNS = [_WEIGHTS_FILENAME, "model-*.safetensors"]
_VOCABULARY_FILENAMES = ("tokenizer.json", "vocab.json", "tokenizer.model")


@dataclass(frozen=True)
class Checkpoint:
    """A local directory with a model's files."""

    name: str
    directory: Path

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker on another machine has its own cache directory."""
        return fetch_checkpoint, (self.name,)

    def read_json(self, filename: str) -> dict[str, Any]:
        """Return the object in a file, or an empty one if there is no such file."""
        try:
            return dict(json.loads((self.directory / filename).read_bytes()))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, TypeError) as error:
            raise self.create_error(f"{filename} is invalid: {error}") from error

    def read_feature_config(self) -> dict[str, Any]:
        nested_config: dict[str, Any] = self.read_json("processor_config.json").get("feature_extractor", {})
        return nested_config or self.read_json("preprocessor_config.json")

    def list_weights_paths(self) -> list[Path]:
        if (self.directory / _WEIGHTS_FILENAME).exists():
            return [self.directory / _WEIGHTS_FILENAME]
        shard_filenames = set(self.read_json(_SHARD_INDEX_FILENAME).get("weight_map", {}).values())
        return [self.directory / filename for filename in sorted(shard_filenames) or [_WEIGHTS_FILENAME]]

    def validate_files(self) -> None:
        """Raise `ModelError` if a required file is missing."""
        if not self.read_json("config.json"):
            raise self.create_error("config.json is missing")
        if not all(path.exists() for path in self.list_weights_paths()):
            raise self.create_error("it has no weights in the safetensors format, and other formats can run code")
        if not any((self.directory / filename).exists() for filename in _VOCABULARY_FILENAMES):
            raise self.create_error("the tokenizer files are missing")

    def create_error(self, cause: str) -> ModelError:
        return _create_error(self.name, cause)


class WeightReader:
    """Reads the weights of a checkpoint as float32, one at a time, so that the files need not stay in memory.

    Args:
        checkpoint: The files.
        prefix: Removed from the stored names, such as "model.".
        overrides: Weights that replace stored ones.
    """

    def __init__(
        self, checkpoint: Checkpoint, prefix: str, overrides: Mapping[str, NDArray[np.float32]] | None = None
    ) -> None:
        import ml_dtypes  # noqa: F401  Registers bfloat16 with NumPy.

        self._checkpoint = checkpoint
        self._prefix = prefix
        self._overrides = overrides or {}
        self._entries = self._open_entries("pread")
        # Reading a few rows requires a mapping. The pages of the other weights would count as resident memory.
        self._mapped_entries = self._open_entries("mmap")

    def __reduce__(self) -> tuple[Any, ...]:
        return WeightReader, (self._checkpoint, self._prefix, self._overrides)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def with_overrides(self, overrides: Mapping[str, NDArray[np.float32]]) -> WeightReader:
        return WeightReader(self._checkpoint, self._prefix, overrides)

    def get_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(file.get_slice(key).get_shape()) for name, (file, key) in self._entries.items()}

    def read_weight(self, name: str) -> NDArray[np.float32]:
        """Return a new array.

        Raises:
            ModelError: The checkpoint lacks the weight.
        """
        if name in self._overrides:
            return self._overrides[name].copy()
        if name not in self._entries:
            raise ModelError(f"{self._checkpoint.name!r} is not a trained recognizer: it lacks weights such as {name}")
        file, key = self._entries[name]
        return np.asarray(file.get_tensor(key), np.float32)

    def read_rows(self, name: str, indices: Iterable[int]) -> NDArray[np.float32]:
        """Return some rows of a stored matrix, without reading the others."""
        file, key = self._mapped_entries[name]
        matrix = file.get_slice(key)
        return np.concatenate([matrix[index : index + 1] for index in indices]).astype(np.float32)

    def _open_entries(self, backend: str) -> dict[str, tuple[Any, str]]:
        """Return the open file and the stored name of each weight."""
        paths = self._checkpoint.list_weights_paths()
        try:
            files: list[Any] = [safe_open(path, "numpy", backend=backend) for path in paths]
        except (OSError, SafetensorError) as error:
            raise self._checkpoint.create_error(f"the weights are unreadable: {error}") from error
        return {key.removeprefix(self._prefix): (file, key) for file in files for key in file.keys()}  # noqa: SIM118


def fetch_checkpoint(name: str, *, includes_weights: bool = True) -> Checkpoint:
    """Return a checkpoint directory, and download it first unless the cache holds all of it.

    Args:
        name: A directory, or a Hugging Face model ID with an optional `@REVISION`.
        includes_weights: If it is False, only the small files are downloaded, and a directory is not validated.

    Raises:
        ModelError: The download failed, or a required file is missing.
    """
    if Path(name).is_dir():
        checkpoint = Checkpoint(name, Path(name).absolute())
    else:
        with suppress(ModelError):
            checkpoint = _download_snapshot(name, _METADATA_PATTERNS + _WEIGHTS_PATTERNS, local_files_only=True)
            checkpoint.validate_files()
            return checkpoint
        # The weights come last, so an interrupted download is never taken for a complete one.
        checkpoint = _download_snapshot(name, _METADATA_PATTERNS)
        if includes_weights:
            checkpoint = _download_snapshot(name, _WEIGHTS_PATTERNS)
    if includes_weights:
        checkpoint.validate_files()
    return checkpoint


def _download_snapshot(name: str, patterns: list[str], *, local_files_only: bool = False) -> Checkpoint:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    model_id, _, revision = name.partition("@")
    if not local_files_only and not sys.stderr.isatty():
        disable_progress_bars()
    try:
        directory = snapshot_download(
            model_id,
            revision=revision or PINNED_REVISIONS.get(model_id),
            allow_patterns=patterns,
            local_files_only=local_files_only,
        )
    except Exception as error:
        raise _create_error(name, str(error).strip().partition("\n")[0]) from error
    return Checkpoint(name, Path(directory))


def _create_error(name: str, cause: str) -> ModelError:
    return ModelError(f"cannot load the model {name!r}: {cause}")
