import pocketsphinx
import pytest

from earguard import Guard
from earguard.attacks import ATTACKS
from earguard.attacks.base import Budget
from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import to_pcm16
from earguard.errors import UsageError
from earguard.text.rates import cer
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, OTHER_AUDIO, make_white_noise


def test_transcribe_after_noise_matches_new_decoder(sphinx):
    decoder = pocketsphinx.Decoder(loglevel="FATAL")
    decoder.start_utt()
    decoder.process_raw(to_pcm16(CLEAN_AUDIO).tobytes(), full_utt=True)
    decoder.end_utt()
    sphinx.transcribe_with_window(make_white_noise(0.5, 0.3), 2)
    assert sphinx.transcribe([CLEAN_AUDIO])[0].text == decoder.hyp().hypstr


def test_transcribe_with_window_double_length_is_accurate(sphinx):
    assert cer(CLEAN_TEXT, sphinx.transcribe_with_window(CLEAN_AUDIO, 2).text) < 0.4


def test_transcribe_with_window_excessive_length_is_inaccurate(sphinx):
    assert cer(CLEAN_TEXT, sphinx.transcribe_with_window(CLEAN_AUDIO, 16).text) > 0.4


def test_guard_benign_audio(sphinx):
    assert Guard(sphinx).check(OTHER_AUDIO, sample_rate=SAMPLE_RATE).verdict == "clean"


def test_gradient_attack_is_rejected(sphinx):
    with pytest.raises(UsageError, match="can provide gradients; sphinx cannot"):
        ATTACKS.load("cw")(sphinx, Budget())
