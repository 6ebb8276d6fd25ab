import pytest
import torch

from earguard.errors import ModelError
from earguard.tensor_io import load_tensors, save_tensors


def test_tensor_io_round_trip_with_shared_storage(tmp_path):
    path = tmp_path / "model.safetensors"
    weight = torch.arange(6.0).reshape(2, 3)
    save_tensors(path, {"weight": weight, "transposed": weight.T}, "model", 1, {"width": 3})
    tensors, metadata = load_tensors(path, "model", 1)
    assert torch.equal(tensors["weight"], weight)
    assert torch.equal(tensors["transposed"], weight.T)
    assert metadata == {"kind": "model", "schema": 1, "width": 3}


@pytest.mark.parametrize(
    ("kind", "schema_version", "message"),
    [pytest.param("gan", 2, "not a gan file", id="kind"), pytest.param("model", 1, "format 2, not 1", id="schema")],
)
def test_load_tensors_metadata_mismatch(tmp_path, kind, schema_version, message):
    path = tmp_path / "model.safetensors"
    save_tensors(path, {"weight": torch.zeros(1)}, "model", 2, {})
    with pytest.raises(ModelError, match=message):
        load_tensors(path, kind, schema_version)


def test_load_tensors_corrupt_file(tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(b"corrupt")
    with pytest.raises(ModelError, match="cannot read"):
        load_tensors(path, "model", 1)
