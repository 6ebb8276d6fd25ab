import numpy as np
import pytest

from earguard import Guard
from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from earguard.detectors.spec import DefenseSpec, create_detector
from earguard.recognizers.base import Transcript
from earguard.text.rates import wer
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, DATA_DIRECTORY
from tests.helpers.recognizers import FixedTranscriptRecognizer


@pytest.fixture(scope="module")
def attacked_audio():
    return read(DATA_DIRECTORY / "attacked-wav2vec2.flac")


def examine_clip(method, recognizer, clip, transcript=None):
    detector = create_detector(DefenseSpec.parse(method), recognizer, None)
    if transcript is None:
        [transcript] = recognizer.transcribe([clip])
    return detector.examine(clip, transcript, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("method", "expected_score", "expected_verdict"),
    [
        pytest.param("decoy", 2.154, "attacked", id="decoy"),
        pytest.param("waveguard", 0.8, "attacked", id="waveguard"),
        pytest.param("ensemble", 0.774, "attacked", id="ensemble"),
        # These two score the attack above most benign clips, but below the threshold for a 1% false-positive rate.
        pytest.param("window:scale=0.5,by=wer", 0.333, "clean", id="window_false_negative"),
        pytest.param("temporal", 0.538, "clean", id="temporal_false_negative"),
    ],
)
def test_baseline_verdicts_with_builtin_profile(
    method, expected_score, expected_verdict, attacked_audio, wav2vec2, caplog
):
    guard = Guard(wav2vec2, detector=method, seed=0)
    benign_result = guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE)
    attacked_result = guard.check(attacked_audio, sample_rate=SAMPLE_RATE)
    assert benign_result.verdict == "clean"
    assert attacked_result.verdict == expected_verdict
    assert attacked_result.score == pytest.approx(expected_score, abs=0.1)
    assert attacked_result.score > benign_result.score + 0.2
    assert attacked_result.p_value < 0.2
    if expected_verdict == "attacked":
        assert wer(CLEAN_TEXT, attacked_result.text) < 0.5
    assert not caplog.text


@pytest.mark.parametrize("method", ["decoy:by=silence", "waveguard:by=lpc", "noise"])
def test_baseline_variant_scores_attack_above_benign_clip(method, attacked_audio, wav2vec2):
    assert examine_clip(method, wav2vec2, attacked_audio).score > examine_clip(method, wav2vec2, CLEAN_AUDIO).score


@pytest.mark.parametrize("method", ["window:scale=any", "decoy:by=8-bit"])
def test_baseline_variant_scores_benign_clip_near_zero(method, wav2vec2):
    assert examine_clip(method, wav2vec2, CLEAN_AUDIO).score < 0.1


@pytest.mark.parametrize(
    ("first_half_text", "full_text", "expected_score"),
    [
        pytest.param("", "", 0, id="both_empty"),
        pytest.param("", "open the door", 1, id="first_half_empty"),
        pytest.param("he was not", "", 1, id="full_transcript_empty"),
    ],
)
def test_temporal_score_with_empty_transcript(first_half_text, full_text, expected_score, deepspeech):
    recognizer = FixedTranscriptRecognizer(deepspeech, first_half_text)
    assert examine_clip("temporal", recognizer, CLEAN_AUDIO, Transcript(full_text, "en")).score == expected_score


def test_second_pass_uses_language_of_first_pass(whisper_tiny):
    german_audio = read(DATA_DIRECTORY / "espeak-de.flac")
    german_evidence = examine_clip("decoy", whisper_tiny, german_audio, Transcript("ja", "de"))
    english_evidence = examine_clip("decoy", whisper_tiny, german_audio, Transcript("ja", "en"))
    assert german_evidence.second_pass_text != english_evidence.second_pass_text
    assert whisper_tiny.language is None
