"""Loading of the published SyncNet checkpoint without unpickling it.

The checkpoint has PyTorch's legacy format, which `torch.load(weights_only=True)` rejects: five pickles, followed by the
raw storages. `pickletools` lists the strings in the pickles, and executes no opcode.
"""

import hashlib
import io
import pickletools
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from earguard.detectors.syncnet.network import SyncNet
from earguard.errors import ModelError

WEIGHTS_FILENAME = "syncnet_v2.model"
WEIGHTS_SHA256 = "961e8696f888fce4f3f3a6c3d5b3267cf5b343100b238e79b2659bff2c605442"
"""Only this file is accepted. The parser relies on its layout: one contiguous float32 storage for each tensor."""

_PICKLE_COUNT = 5
_STORAGE_HEADER_BYTES = 8


def load_network(weights_directory: Path) -> SyncNet:
    """Return the network in evaluation mode.

    Raises:
        ModelError: `weights_directory` has no readable `WEIGHTS_FILENAME`, or its SHA-256 is not `WEIGHTS_SHA256`.
    """
    path = weights_directory / WEIGHTS_FILENAME
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(
            f"cannot read {path}: {error.strerror}; pass the directory that contains {WEIGHTS_FILENAME}"
        ) from error
    digest = hashlib.sha256(content).hexdigest()
    if digest != WEIGHTS_SHA256:
        raise ModelError(f"{path} has the SHA-256 {digest}; expected {WEIGHTS_SHA256}")
    network = SyncNet()
    initial_state = network.state_dict()
    network.load_state_dict(
        {name: storage.view_as(initial_state[name]) for name, storage in _read_storages(content).items()}
    )
    return network.eval()


def _read_storages(content: bytes) -> dict[str, Tensor]:
    """Return the flat values of each tensor, by name."""
    file = io.BytesIO(content)
    *_, state_strings, storage_keys = [_read_pickle_strings(file) for _ in range(_PICKLE_COUNT)]
    # Apart from the type tag "storage", the string after a tensor's name is the key of its storage.
    state_strings = [string for string in state_strings if string != "storage"]
    names_by_key = {key: name for name, key in pairwise(state_strings) if key.isdigit()}
    storages = {}
    for key in storage_keys:
        value_count = int.from_bytes(file.read(_STORAGE_HEADER_BYTES), "little")
        values = np.frombuffer(file.read(value_count * torch.float32.itemsize), "<f4")
        storages[names_by_key[key]] = torch.from_numpy(values.astype(np.float32))
    return storages


def _read_pickle_strings(file: io.BytesIO) -> list[str]:
    """Consume one pickle, and return its string literals."""
    return [
        argument
        for opcode, argument, _ in pickletools.genops(file)
        if isinstance(argument, str) and opcode.name != "GLOBAL"
    ]
