import pytest

from earguard.recognizers.deepspeech.recognizer import SMALL_WEIGHTS_PATH
from earguard.text.rates import cer
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, OTHER_AUDIO


def test_small_weights_at_most_10_mb():
    assert SMALL_WEIGHTS_PATH.stat().st_size <= 10**7


@pytest.mark.parametrize("scale", [0.5, 1, 2])
def test_transcribe_with_window_clean_speech(deepspeech, scale):
    assert cer(CLEAN_TEXT, deepspeech.transcribe_with_window(CLEAN_AUDIO, scale).text) < 0.5


def test_transcribe_batch_matches_single_clips(deepspeech):
    clips = [CLEAN_AUDIO, OTHER_AUDIO[: len(CLEAN_AUDIO)], CLEAN_AUDIO[:1], OTHER_AUDIO]
    assert deepspeech.transcribe(clips) == [deepspeech.transcribe([clip])[0] for clip in clips]
