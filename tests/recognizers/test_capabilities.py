from dataclasses import replace

import pytest

from earguard.errors import ModelError, UsageError
from earguard.recognizers.base import Transcript
from earguard.recognizers.capabilities import Capabilities, RecognizerWrapper, get_capabilities, require_gradients


class BlackBox:
    name = "black box"
    fingerprint = "0"
    language = "en"

    def transcribe(self, clips):
        return [Transcript("hello", "en") for _ in clips]


class CtcScorer(BlackBox):
    family = "ctc"

    def encode_audio(self, waveform):
        raise NotImplementedError

    def format_text(self, text):
        return text.upper()


def test_get_capabilities_black_box():
    assert get_capabilities(BlackBox()) == Capabilities()


def test_get_capabilities_forwarded_by_wrapper():
    scorer = CtcScorer()
    assert get_capabilities(RecognizerWrapper(RecognizerWrapper(scorer))) == Capabilities(scorer=scorer)


def test_get_capabilities_substituted_by_wrapper():
    wrapper = RecognizerWrapper(BlackBox())
    wrapper.capabilities = replace(wrapper.capabilities, gradients=wrapper)
    assert require_gradients(wrapper, "cw") is wrapper


@pytest.mark.parametrize(
    ("recognizer_class", "family", "message"),
    [
        pytest.param(BlackBox, "ctc", "encode_audio, format_text", id="missing_methods"),
        pytest.param(CtcScorer, "whisper", "hidden_size", id="missing_whisper_member"),
        pytest.param(CtcScorer, "transducer", "valid values are whisper, ctc", id="unknown_family"),
    ],
)
def test_get_capabilities_invalid_scorer(recognizer_class, family, message):
    recognizer = recognizer_class()
    recognizer.family = family
    with pytest.raises(ModelError, match=message):
        get_capabilities(recognizer)


def test_require_gradients_black_box():
    with pytest.raises(UsageError, match="cw requires a recognizer that can provide gradients; black box cannot"):
        require_gradients(BlackBox(), "cw")
