from types import SimpleNamespace

import pytest

from earguard import Guard
from earguard.audio import SAMPLE_RATE
from earguard.detectors.spec import DefenseSpec, create_untrained_detector
from earguard.detectors.trainable.base import requires_logits
from earguard.detectors.trainable.rbf import LogitRbf
from earguard.errors import ModelError, UsageError
from tests.helpers.audio import CLEAN_AUDIO, DATA_DIRECTORY

FORMAT_1_DIRECTORY = DATA_DIRECTORY / "detector-format-1"


def test_load_weights_format_1_reproduces_score(deepspeech):
    result = Guard(deepspeech, detector=f"logit-rbf:{FORMAT_1_DIRECTORY}").check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE)
    assert result.score == pytest.approx(0.625, abs=0.01)


def test_load_weights_rejects_other_recognizer(wav2vec2):
    with pytest.raises(ModelError, match="another recognizer"):
        Guard(wav2vec2, detector=f"logit-rbf:{FORMAT_1_DIRECTORY}").load()


def test_load_weights_rejects_other_detector(deepspeech):
    with pytest.raises(ModelError, match="another detector"):
        Guard(deepspeech, detector=f"logit-mlp:{FORMAT_1_DIRECTORY}").load()


def test_logit_detector_rejects_recognizer_without_frame_logits(whisper_tiny):
    with pytest.raises(UsageError, match="frame logits"):
        create_untrained_detector(DefenseSpec.parse("logit-mlp"), whisper_tiny, None)


def test_distriblock_rejects_black_box_recognizer(sphinx):
    with pytest.raises(UsageError, match="sphinx cannot"):
        create_untrained_detector(DefenseSpec.parse("distriblock"), sphinx, None)


@pytest.mark.parametrize(
    ("detector", "expected"),
    [
        pytest.param(LogitRbf, True, id="builtin_class"),
        pytest.param(SimpleNamespace(reads_logits=True), True, id="declared_true"),
        pytest.param(SimpleNamespace(reads_logits=False), False, id="declared_false"),
        pytest.param(SimpleNamespace(), False, id="undeclared"),
    ],
)
def test_requires_logits(detector, expected):
    assert requires_logits(detector) is expected
