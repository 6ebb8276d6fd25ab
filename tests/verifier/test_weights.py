import pytest
import torch

from earguard.errors import ModelError
from earguard.tensor_io import save_tensors
from earguard.verifier import DEFAULT_WEIGHTS_PATH, WEIGHTS_FILENAME
from earguard.verifier.weights import load_weights, save_weights


@pytest.mark.parametrize(("quantize", "tolerance"), [(False, 1e-3), (True, 1 / 250)], ids=["float16", "int8"])
def test_weights_round_trip_error_is_relative_to_row_scale(tmp_path, quantize, tolerance):
    row_scales = torch.tensor([100.0, 0.01, 0.0])[:, None, None]
    weight = row_scales * torch.linspace(-1, 1, 12).view(4, 3)
    save_weights(tmp_path / WEIGHTS_FILENAME, {"weight": weight, "bias": torch.ones(3)}, quantize=quantize)
    loaded = load_weights(tmp_path)
    assert loaded.keys() == {"weight", "bias"}
    assert ((loaded["weight"] - weight).abs() <= tolerance * row_scales).all()


@pytest.mark.parametrize(
    ("kind", "schema_version", "expected_message"),
    [("verifier", 2, "has format 2, not 1"), ("checkpoint", 1, "is not a verifier file")],
    ids=["newer-format", "other-kind"],
)
def test_load_weights_rejects_incompatible_file(tmp_path, kind, schema_version, expected_message):
    save_tensors(tmp_path / WEIGHTS_FILENAME, {"bias": torch.ones(1)}, kind, schema_version, {})
    with pytest.raises(ModelError, match=expected_message):
        load_weights(tmp_path)


def test_shipped_weights_are_at_most_25_mb():
    assert DEFAULT_WEIGHTS_PATH.stat().st_size <= 25_000_000
