import numpy as np
import pytest

from earguard.attacks.harness import run_attack
from earguard.errors import LimitError, UsageError
from tests.attacks.helpers import SHORT_AUDIO, FakeBlackBoxRecognizer, FakeDifferentiableRecognizer
from tests.helpers.audio import CLEAN_AUDIO, make_silence
from tests.helpers.commands import attack_clip


class NoOpAttack:
    """An attack that submits the unmodified carrier as its candidate."""

    goals = ("sentence",)

    def attempts(self, task, rng):
        yield task.carrier


def test_run_attack_failure_has_no_audio(whisper_tiny):
    result = attack_clip("cw", whisper_tiny, snr_db=70, steps=2, target="Open the door.")
    assert not result.success
    assert result.wav is None
    assert result.steps == 2


def test_run_attack_verifies_candidates():
    rng = np.random.default_rng(0)
    result = run_attack(NoOpAttack(), FakeBlackBoxRecognizer(), SHORT_AUDIO, target="Open it.", rng=rng)
    assert result.steps == 1
    assert not result.success


@pytest.mark.parametrize(
    ("method", "carrier", "options", "message"),
    [
        pytest.param("cw", CLEAN_AUDIO, {}, "requires a target", id="missing_target"),
        pytest.param("pgd", CLEAN_AUDIO, {"target": "Open it."}, "does not support goal", id="unsupported_goal"),
        pytest.param("cw", make_silence(1), {"target": "Open it."}, "silent", id="silent_carrier"),
        pytest.param("cw", CLEAN_AUDIO, {"goal": "mute", "target": "Go"}, "accepts no target", id="unused_target"),
        pytest.param("cw", CLEAN_AUDIO, {"target": "He was not."}, "already matches", id="trivial_target"),
    ],
)
def test_run_attack_rejects_invalid_request(method, carrier, options, message):
    with pytest.raises(UsageError, match=message):
        attack_clip(method, FakeDifferentiableRecognizer(), carrier, **options)


def test_run_attack_rejects_target_longer_than_frame_count(wav2vec2):
    with pytest.raises(LimitError, match="frames"):
        attack_clip("cw", wav2vec2, SHORT_AUDIO, target="open it " * 20)
