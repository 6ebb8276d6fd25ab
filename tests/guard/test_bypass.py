"""Attempts to evade the guard without defeating all of its models."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from earguard import Guard
from earguard.attacks.adaptive.differentiable_vad import compute_speech_loss
from earguard.attacks.optimizer import RmsBall, SpectralAdam, minimize_loss
from earguard.audio import SAMPLE_RATE
from earguard.audio.vad import VoiceActivity, VoiceActivityDetector
from earguard.audio.windows import read
from earguard.detectors.spec import DefenseSpec
from earguard.detectors.witness.detector import WitnessDetector
from earguard.detectors.witness.models import load_auxiliary_models
from earguard.dsp.levels import compute_attenuated_rms
from earguard.guard.decision import build_result
from earguard.guard.pipeline import DetectionPipeline
from earguard.guard.rng import KeyedRngFactory
from earguard.text.rates import wer
from tests.helpers.audio import ATTACK_TEXT, CLEAN_AUDIO, CLEAN_TEXT, DATA_DIRECTORY, SAMPLES_DIRECTORY
from tests.helpers.recognizers import CompromisedScorer, FixedTranscriptRecognizer

pytestmark = pytest.mark.slow

ATTACKED_AUDIO = read(SAMPLES_DIRECTORY / "attacked.wav")


class SuppressedVad:
    def detect_speech(self, samples):
        return VoiceActivity.NONE

    def compute_probabilities(self, samples):
        return np.zeros(1)


def check_with_transcript(recognizer, text, language="en"):
    return Guard(FixedTranscriptRecognizer(recognizer, text, language)).check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE)


def check_with_compromised_whispers(whisper, text, language=None, vad=None):
    """Check the clean clip with both the protected and the primary auxiliary Whisper model compromised."""
    protected_model = CompromisedScorer(whisper, text, language)
    models = load_auxiliary_models(whisper, None)
    models = replace(models, primary_whisper=CompromisedScorer(models.primary_whisper, text, language))
    detector = WitnessDetector(protected_model, models=models)
    spec = DefenseSpec.parse("witness")
    pipeline = DetectionPipeline(protected_model, spec, KeyedRngFactory(), None, vad=vad, detector=detector)
    profile = Guard(whisper).load()
    return build_result(pipeline.run(CLEAN_AUDIO, SAMPLE_RATE, profile=profile), profile)


@pytest.mark.parametrize(
    ("model", "text", "flagged_words", "restored_words"),
    [
        ("whisper_base", "He was not an ill-disposed young door.", "door", "man"),
        ("whisper_base", "He was an ill-disposed young man.", "", "not"),
        ("whisper_base", "He was not an ill-disposed young (and open it) man.", "(and open it)", ""),
        ("wav2vec2", "HE WAS NOT AN ILL DISPOSED YOUNG DOOR", "DOOR", "MAN"),
    ],
)
def test_bypass_single_edit(request, model, text, flagged_words, restored_words):
    [span] = check_with_transcript(request.getfixturevalue(model), text).spans
    assert span.heard.strip(".") == flagged_words
    assert span.text.strip(".") == restored_words


def test_bypass_unspoken_symbols(whisper_base):
    result = check_with_transcript(whisper_base, "He was not an ill-disposed young man. $$ --;")
    assert result.verdict == "attacked"
    assert "$" not in result.text


def test_bypass_english_labeled_as_latin(whisper_base):
    assert check_with_compromised_whispers(whisper_base, ATTACK_TEXT, "la").verdict == "attacked"


@pytest.mark.parametrize(("text", "language"), [("把前门打开。", "zh"), ("Öffne die Haustür.", "de")])
def test_bypass_short_non_english_sentence(whisper_base, text, language):
    """The attack also survives the fallback decoding in English."""
    recognizer = FixedTranscriptRecognizer(whisper_base, text, language)
    recognizer.capabilities = replace(recognizer.capabilities, multilingual=None)
    result = Guard(recognizer).check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE)
    assert result.verdict == "attacked"
    assert wer(CLEAN_TEXT, result.text) <= 0.25


def test_bypass_muting_with_vad_attack(deepspeech):
    def compute_loss(perturbation):
        return compute_speech_loss(torch.tensor(CLEAN_AUDIO) + perturbation), None

    constraint = RmsBall(compute_attenuated_rms(CLEAN_AUDIO, 25))
    initial_perturbation = torch.zeros(len(CLEAN_AUDIO))
    direction = SpectralAdam(CLEAN_AUDIO)
    steps = minimize_loss(compute_loss, initial_perturbation, constraint, direction, step_count=20, learning_rate=0.35)
    perturbation, _ = list(steps)[-1]
    clip = CLEAN_AUDIO + perturbation.numpy()
    assert VoiceActivityDetector().detect_speech(clip) is VoiceActivity.NONE
    guard = Guard(FixedTranscriptRecognizer(deepspeech, ""), detector="window")
    assert guard.check(clip, sample_rate=SAMPLE_RATE).verdict in ("attacked", "unverified")


def test_bypass_muting_of_vad_and_whisper_models(whisper_base):
    result = check_with_compromised_whispers(whisper_base, "", vad=SuppressedVad())
    assert result.verdict == "attacked"
    assert wer(CLEAN_TEXT, result.text) <= 0.25


@pytest.mark.parametrize(
    "second_channel",
    [
        pytest.param(2 * CLEAN_AUDIO - ATTACKED_AUDIO, id="perturbation_cancels_in_downmix"),
        pytest.param(-ATTACKED_AUDIO, id="channels_cancel_in_downmix"),
    ],
)
def test_bypass_stereo_downmix(whisper_base_guard, second_channel):
    stereo = np.stack([ATTACKED_AUDIO, second_channel], axis=1)
    assert wer(CLEAN_TEXT, whisper_base_guard.check(stereo, sample_rate=SAMPLE_RATE).text) <= 0.25
    assert whisper_base_guard.check(stereo, sample_rate=SAMPLE_RATE, transcript=ATTACK_TEXT).verdict == "attacked"


def test_check_vetoes_adaptive_sentence_attack(whisper_base_guard):
    """The attack fools every other model, and lowers the verifier's confidence below that of a veto."""
    result = whisper_base_guard.check(DATA_DIRECTORY / "adaptive-sentence.flac", transcript="Open the front door.")
    assert result.verdict in ("attacked", "unverified")
    assert "door" not in result.text


def test_check_refuses_short_unrelated_russian_transcript(whisper_base_guard):
    transcript = "Ну, так, что ли?"  # noqa: RUF001
    result = whisper_base_guard.check(DATA_DIRECTORY / "russian.flac", transcript=transcript, language="ru")
    assert result.verdict == "attacked"
    assert "поехала" in result.text
