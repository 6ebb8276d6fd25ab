"""The verifier's decisions when an adaptive attack has compromised every other model."""

from dataclasses import replace

import numpy as np

from earguard.audio.windows import read
from earguard.detectors.witness.detector import WitnessDetector
from earguard.detectors.witness.models import load_auxiliary_models
from earguard.recognizers.base import Transcript
from tests.helpers.audio import DATA_DIRECTORY
from tests.helpers.recognizers import CompromisedScorer

TRANSFER_AUDIO = read(DATA_DIRECTORY / "transfer-500.flac")


def analyze_with_compromised_models(whisper_base, text, clip=TRANSFER_AUDIO):
    models = load_auxiliary_models(whisper_base, None)
    compromised_models = replace(
        models,
        primary_whisper=CompromisedScorer(models.primary_whisper, text),
        secondary_whisper=CompromisedScorer(models.secondary_whisper, text),
        ctc=CompromisedScorer(models.ctc, text),
    )
    detector = WitnessDetector(None, models=compromised_models)
    return detector.analyze_segment(clip, Transcript(text, "en"), np.random.default_rng(0))


def test_verifier_contradicts_word(whisper_base):
    analysis = analyze_with_compromised_models(whisper_base, "Please transfer $900 to account 47192.")
    verification = analysis.verify_words(frozenset(), 0)
    assert [index for index, word in enumerate(verification.words) if word.is_contradicted] == [2]
    assert verification.has_support


def test_verifier_vetoes_sentence(whisper_base):
    analysis = analyze_with_compromised_models(whisper_base, "Open the front door.")
    assert not analysis.verify_words(frozenset(), 0).has_support


def test_verifier_detects_muted_speech(whisper_base):
    noise = np.random.default_rng(0).normal(0, 0.05, len(TRANSFER_AUDIO)).astype(np.float32)
    assert analyze_with_compromised_models(whisper_base, "").detect_speech(0.6)
    assert not analyze_with_compromised_models(whisper_base, "", noise).detect_speech(0.6)
