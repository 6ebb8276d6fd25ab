import huggingface_hub
import pytest
import torch
from safetensors.torch import save_file

from earguard.backends.checkpoint import PINNED_REVISIONS, Checkpoint, WeightReader, fetch_checkpoint
from earguard.errors import ModelError
from tests.helpers.audio import WHISPER_TINY


class FakeHub:
    """Writes the files that match a request. If `is_interrupted`, a request for the weights fails."""

    def __init__(self, directory):
        self.directory = directory
        self.is_interrupted = False
        self.requested_revisions = []

    def __call__(self, model_id, *, revision, allow_patterns, local_files_only):
        if not local_files_only:
            self.requested_revisions.append(revision)
            for filename in ("config.json", "vocab.json", "model.safetensors"):
                if self.is_interrupted and filename == "model.safetensors":
                    if filename in allow_patterns:
                        raise ConnectionError("connection reset")
                elif any(map((self.directory / filename).match, allow_patterns)):
                    (self.directory / filename).write_text('{"key": 1}')
        return self.directory


@pytest.fixture
def hub(tmp_path, monkeypatch):
    fake_hub = FakeHub(tmp_path)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", fake_hub)
    return fake_hub


@pytest.mark.parametrize(
    ("name", "expected_revision"),
    [(WHISPER_TINY, PINNED_REVISIONS[WHISPER_TINY]), (f"{WHISPER_TINY}@v2", "v2"), ("other/model", None)],
)
def test_fetch_checkpoint_revision(hub, name, expected_revision):
    fetch_checkpoint(name)
    assert set(hub.requested_revisions) == {expected_revision}


def test_fetch_checkpoint_resumes_and_then_stays_offline(hub):
    hub.is_interrupted = True
    with pytest.raises(ModelError, match="connection reset"):
        fetch_checkpoint(WHISPER_TINY)
    hub.is_interrupted = False
    assert fetch_checkpoint(WHISPER_TINY).list_weights_paths()[0].exists()
    hub.requested_revisions.clear()
    fetch_checkpoint(WHISPER_TINY)
    assert hub.requested_revisions == []


def test_weight_reader_sharded_bfloat16(tmp_path):
    matrix = torch.arange(6.0).view(3, 2)
    save_file({"model.first": matrix.bfloat16()}, tmp_path / "model-1.safetensors")
    save_file({"second": matrix.half()}, tmp_path / "model-2.safetensors")
    (tmp_path / "model.safetensors.index.json").write_text(
        '{"weight_map": {"model.first": "model-1.safetensors", "second": "model-2.safetensors"}}'
    )
    reader = WeightReader(Checkpoint("sharded", tmp_path), "model.")
    assert reader.read_weight("second").tolist() == matrix.tolist()
    assert reader.read_rows("first", [2, 0]).tolist() == matrix[[2, 0]].tolist()
    with pytest.raises(ModelError, match="lacks weights such as third"):
        reader.read_weight("third")


def test_weight_reader_truncated_file(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"truncated")
    with pytest.raises(ModelError, match="unreadable"):
        WeightReader(Checkpoint("truncated", tmp_path), "model.")
