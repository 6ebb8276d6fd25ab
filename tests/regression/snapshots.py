"""JSON snapshots of expected values, with one file for each test module.

Setting EARGUARD_UPDATE_SNAPSHOTS=1 regenerates them. tests/data/README.md has the full command.
"""

import json
import os
from pathlib import Path

from safetensors import safe_open

UPDATE_VARIABLE = "EARGUARD_UPDATE_SNAPSHOTS"
SNAPSHOT_DIRECTORY = Path(__file__).parents[1] / "data" / "snapshots"


def normalize_json(value):
    """Return `value` as it would be read back from a JSON file."""
    return json.loads(json.dumps(value))


def load_snapshot(group, key, actual):
    """Return the expected value of `key` in `group`.json. In update mode, store `actual` as that value first."""
    path = SNAPSHOT_DIRECTORY / f"{group}.json"
    entries = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    if os.environ.get(UPDATE_VARIABLE) == "1":
        entries[key] = normalize_json(actual)
        sorted_entries = dict(sorted(entries.items()))
        path.write_text(json.dumps(sorted_entries, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    if key not in entries:
        raise AssertionError(f"{path.name} has no snapshot {key!r}; set {UPDATE_VARIABLE}=1 to create it")
    return entries[key]


def assert_matches_snapshot(group, key, actual):
    """Assert that `actual` equals its snapshot exactly."""
    expected = load_snapshot(group, key, actual)
    assert normalize_json(actual) == expected


def describe_structure(value):
    """Replace each scalar of a JSON value with its type name, and each list with its distinct element structures."""
    if isinstance(value, dict):
        return {key: describe_structure(member) for key, member in value.items()}
    if isinstance(value, list):
        structures = []
        for element in value:
            structure = describe_structure(element)
            if structure not in structures:
                structures.append(structure)
        return structures
    return "null" if value is None else type(value).__name__


def describe_tensor_file(path):
    """Return the JSON record in the metadata of a safetensors file, and the dtype and shape of each tensor."""
    with safe_open(path, "numpy") as tensor_file:
        metadata = tensor_file.metadata() or {}
        tensor_names = tensor_file.keys()
        tensor_slices = {name: tensor_file.get_slice(name) for name in tensor_names}
        tensors = {name: f"{tensor.get_dtype()} {tensor.get_shape()}" for name, tensor in tensor_slices.items()}
    return {"record": json.loads(metadata.get("record", "null")), "tensors": tensors}


def list_files(directory):
    """Return the sorted relative paths of all files under `directory`."""
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())
