import numpy as np
import pytest
import torch

from earguard.attacks.adaptive.defended_model import DefendedModel, TargetDefense
from earguard.attacks.adaptive.restoration import RestorationAttack
from earguard.attacks.base import Budget, Task
from earguard.errors import UsageError
from earguard.recognizers.base import Transcript
from tests.attacks.helpers import SHORT_AUDIO, FakeDifferentiableRecognizer

TASK = Task(SHORT_AUDIO, Transcript("he was not", "en"), "he was")


def test_restoration_attack_splits_targets(deepspeech, monkeypatch):
    model = DefendedModel(deepspeech, [TargetDefense("window")], device=None, seed=0)
    target_texts = {}

    def record_target(method_name):
        create_loss = getattr(deepspeech, method_name)

        def create_recorded_loss(target, *arguments, **keywords):
            target_texts[method_name] = target.text
            return create_loss(target, *arguments, **keywords)

        monkeypatch.setattr(deepspeech, method_name, create_recorded_loss)

    record_target("create_loss")
    record_target("create_windowed_loss")
    RestorationAttack(model, Budget()).create_task_loss(TASK)(torch.tensor(TASK.carrier)[None])
    assert target_texts == {"create_loss": TASK.before.text, "create_windowed_loss": TASK.target}


def test_restoration_attack_requires_defense():
    attack = RestorationAttack(FakeDifferentiableRecognizer(), Budget())
    with pytest.raises(UsageError, match="requires a detector"):
        next(attack.attempts(TASK, np.random.default_rng(0)))
