import math

import pytest
from torch import nn

from earguard.errors import ModelError, UsageError
from earguard.training.loop import CHECKPOINT_FILENAME, run_training, validate_resumable


class ConstantLossTrainer:
    def __init__(self, loss):
        self.settings = {}
        self.components = {"network": nn.Linear(1, 1)}
        self._loss = loss

    def step(self, index, rng):
        return {"loss": self._loss}


@pytest.mark.slow
def test_run_training_rejects_checkpoint_with_different_settings(tmp_path):
    list(run_training(ConstantLossTrainer(1.0), tmp_path, step_count=1, seed=0))
    with pytest.raises(UsageError, match=r"different settings \(seed\)"):
        list(run_training(ConstantLossTrainer(1.0), tmp_path, step_count=1, seed=1))


@pytest.mark.slow
def test_run_training_writes_no_checkpoint_after_divergence(tmp_path):
    with pytest.raises(ModelError, match="diverged at step 1"):
        list(run_training(ConstantLossTrainer(math.nan), tmp_path, step_count=1, seed=0))
    assert not (tmp_path / CHECKPOINT_FILENAME).exists()


def test_validate_resumable_rejects_weights_only_without_checkpoint(tmp_path):
    weights_path = tmp_path / "weights.safetensors"
    weights_path.touch()
    with pytest.raises(UsageError, match="exists"):
        validate_resumable(weights_path)
    (tmp_path / CHECKPOINT_FILENAME).touch()
    validate_resumable(weights_path)
