import pytest

from earguard.audio.vad import VoiceActivity, VoiceActivityDetector
from tests.helpers.audio import CLEAN_AUDIO, make_silence, make_white_noise


@pytest.mark.slow
@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        pytest.param(CLEAN_AUDIO, VoiceActivity.STRONG, id="speech"),
        pytest.param(CLEAN_AUDIO / 1000, VoiceActivity.STRONG, id="quiet_speech"),
        pytest.param(make_white_noise(1, 0.1), VoiceActivity.NONE, id="noise"),
        pytest.param(make_silence(1), VoiceActivity.NONE, id="silence"),
    ],
)
def test_detect_speech(samples, expected):
    assert VoiceActivityDetector().detect_speech(samples) is expected
