import hashlib
import pickle

import pytest
import torch

from earguard.detectors.syncnet import weights
from earguard.detectors.syncnet.network import SyncNet
from earguard.detectors.syncnet.weights import WEIGHTS_FILENAME, load_network
from earguard.errors import ModelError


class FileCreatingPayload:
    """Creates `path` if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def save_accepted_checkpoint(state, weights_directory, monkeypatch):
    """Write `state` in the format of the published checkpoint, and make the loader expect its digest."""
    path = weights_directory / WEIGHTS_FILENAME
    torch.save(state, path, _use_new_zipfile_serialization=False)
    monkeypatch.setattr(weights, "WEIGHTS_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())


@pytest.mark.slow
def test_load_network_reads_tensors_without_unpickling(tmp_path, monkeypatch):
    expected = {name: value for name, value in SyncNet().state_dict().items() if value.is_floating_point()}
    marker_path = tmp_path / "unpickled"
    save_accepted_checkpoint(expected | {"payload": FileCreatingPayload(marker_path)}, tmp_path, monkeypatch)
    actual = load_network(tmp_path).state_dict()
    assert [name for name in expected if not torch.equal(actual[name], expected[name])] == []
    assert not marker_path.exists()


def test_load_network_rejects_other_digest(tmp_path):
    marker_path = tmp_path / "unpickled"
    (tmp_path / WEIGHTS_FILENAME).write_bytes(pickle.dumps(FileCreatingPayload(marker_path)))
    with pytest.raises(ModelError, match="expected 961e8696"):
        load_network(tmp_path)
    assert not marker_path.exists()


def test_load_network_missing_file(tmp_path):
    with pytest.raises(ModelError, match=r"pass the directory that contains syncnet_v2\.model"):
        load_network(tmp_path)
