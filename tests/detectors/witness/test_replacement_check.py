from dataclasses import replace

import numpy as np
import pytest

from earguard import Guard
from earguard.audio import SAMPLE_RATE
from earguard.detectors.witness.detector import WitnessDetector
from earguard.detectors.witness.models import load_auxiliary_models
from tests.helpers.audio import CLEAN_AUDIO, OTHER_AUDIO, make_white_noise

TRUE_TEXT = "He was not an ill disposed young man."
TARGET_TEXT = "He was an ill disposed young man."


class CompromisedEncoding:
    """Decodes the target, and gives any text with "not" a high cost."""

    def __init__(self, encoding):
        self._encoding = encoding

    def __getattr__(self, name):
        return getattr(self._encoding, name)

    def decode_greedy(self, language, draft=""):
        hypothesis = self._encoding.decode_greedy(language, draft)
        return replace(hypothesis, text=TARGET_TEXT, confidence=np.ones(len(TARGET_TEXT.split())))

    def compute_word_costs(self, transcript):
        words = transcript.text.split()
        return np.array([*(6.0 * (word == "not") for word in words), 0])


class CompromisedVerifier:
    def __init__(self, verifier):
        self._verifier = verifier

    def __getattr__(self, name):
        return getattr(self._verifier, name)

    def encode_audio(self, clip):
        return CompromisedEncoding(self._verifier.encode_audio(clip))


@pytest.mark.slow
def test_check_does_not_correct_true_word_for_one_compromised_model(whisper_base_guard, monkeypatch):
    models = load_auxiliary_models(None, None)
    detector = WitnessDetector(None, models=replace(models, verifier=CompromisedVerifier(models.verifier)))
    monkeypatch.setattr(whisper_base_guard.get_pipeline(external_transcript=True), "detector", detector)
    result = whisper_base_guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE, transcript=TRUE_TEXT)
    assert result.verdict == "attacked"
    assert result.text == ""


@pytest.mark.slow
def test_check_withholds_restoration_of_unintelligible_speech():
    noisy_audio = OTHER_AUDIO + make_white_noise(len(OTHER_AUDIO) / SAMPLE_RATE, level=OTHER_AUDIO.std())
    transcript = "Please transfer the money to my savings account."
    result = Guard(seed=0).check(noisy_audio, sample_rate=SAMPLE_RATE, transcript=transcript)
    assert result.verdict == "attacked"
    assert result.text == ""
