import numpy as np
import pytest

from earguard.attacks import ATTACKS, optimizer
from earguard.attacks.base import Budget, Task
from earguard.errors import UsageError
from tests.attacks.helpers import SHORT_AUDIO, FakeBlackBoxRecognizer


@pytest.fixture
def perturbation_gradients(monkeypatch):
    """Return the list of the gradients that the optimizer computes, before it replaces NaN and infinity with zero."""
    gradients = []
    truncate_to_pcm16 = optimizer.truncate_to_pcm16

    def truncate_with_gradient_hook(perturbation):
        quantized_perturbation = truncate_to_pcm16(perturbation).requires_grad_()
        quantized_perturbation.register_hook(gradients.append)
        return quantized_perturbation

    monkeypatch.setattr(optimizer, "truncate_to_pcm16", truncate_with_gradient_hook)
    return gradients


@pytest.mark.slow
@pytest.mark.parametrize("model_fixture", ["whisper_tiny", "wav2vec2"])
@pytest.mark.parametrize(("method", "target"), [("fgsm", None), ("houdini", None), ("metamorph", "Go")])
def test_attack_gradient_is_finite_and_nonzero(request, perturbation_gradients, model_fixture, method, target):
    recognizer = request.getfixturevalue(model_fixture)
    carrier = SHORT_AUDIO[:12_000]
    [transcript] = recognizer.transcribe([carrier])
    task = Task(carrier, transcript, target and recognizer.format_text(target))
    attack = ATTACKS.load(method)(recognizer, Budget(steps=1))

    [candidate] = attack.attempts(task, np.random.default_rng(0))

    assert perturbation_gradients[0].isfinite().all()
    assert perturbation_gradients[0].count_nonzero() > len(carrier) / 2
    if candidate is not None:
        assert np.isfinite(candidate).all()


def test_gradient_attack_rejects_black_box_recognizer():
    with pytest.raises(UsageError, match="gradients"):
        ATTACKS.load("cw")(FakeBlackBoxRecognizer(), Budget())
