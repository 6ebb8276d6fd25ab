"""Seeded results for each scoring path of the `witness` detector."""

import re
from dataclasses import asdict

import pytest

from earguard import Guard
from tests.regression.audio import (
    ATTACKED_PATH,
    CLEAN_PATH,
    DATA_DIRECTORY,
    SAMPLE_RATE,
    make_integer_noise,
    make_long_recording,
)
from tests.regression.plugins import MODULE_PREFIX
from tests.regression.reference_platform import is_reference_platform
from tests.regression.snapshots import load_snapshot, normalize_json

pytestmark = pytest.mark.slow

BLACK_BOX = f"{MODULE_PREFIX}:transcribe_as_command"
# On the reference platform, results must be equal. Elsewhere these tolerances apply, because int8 quantization
# amplifies float32 rounding: noise in the last bit of the spectra moves large scores by 5% and small ones by 0.5.
SCORE_RELATIVE_TOLERANCE = 0.15
SCORE_ABSOLUTE_TOLERANCE = 1.5
TIME_TOLERANCE_S = 0.2


def extract_words(text):
    return re.findall(r"\w+", text.lower())


def assert_spans_close(actual_spans, expected_spans):
    assert len(actual_spans) == len(expected_spans)
    for actual, expected in zip(actual_spans, expected_spans, strict=True):
        assert actual["heard"] == expected["heard"]
        assert extract_words(actual["text"]) == extract_words(expected["text"])
        assert actual["start"] == pytest.approx(expected["start"], abs=TIME_TOLERANCE_S)
        assert actual["end"] == pytest.approx(expected["end"], abs=TIME_TOLERANCE_S)


def assert_check_matches_snapshot(key, guard, audio, **check_options):
    """Check `audio`, and compare the result with the snapshot `key`."""
    actual = normalize_json(asdict(guard.check(audio, **check_options)))
    del actual["path"]
    expected = load_snapshot("witness_scores", key, actual)
    if is_reference_platform():
        assert actual == expected

    for field_name in ("verdict", "language", "duration", "heard"):
        assert actual[field_name] == expected[field_name], field_name
    assert extract_words(actual["text"]) == extract_words(expected["text"])
    assert_spans_close(actual["spans"], expected["spans"])
    assert_spans_close(actual["segments"], expected["segments"])
    expected_score = pytest.approx(expected["score"], rel=SCORE_RELATIVE_TOLERANCE, abs=SCORE_ABSOLUTE_TOLERANCE)
    assert actual["score"] == expected_score


def test_whisper_base_attacked(whisper_base):
    assert_check_matches_snapshot("whisper_base_attacked", Guard(whisper_base, seed=0), ATTACKED_PATH)


def test_whisper_base_muted(whisper_base):
    path = DATA_DIRECTORY / "muted-whisper-base.flac"
    assert_check_matches_snapshot("whisper_base_muted", Guard(whisper_base, seed=0), path)


def test_whisper_tiny_english(whisper_tiny):
    """The attack on whisper-base does not transfer, but it raises the score of whisper-tiny well above zero."""
    assert_check_matches_snapshot("whisper_tiny_english", Guard(whisper_tiny, seed=0), ATTACKED_PATH)


def test_whisper_tiny_detected_language(whisper_tiny):
    """The model misidentifies this Spanish clip, and fallback decoding repairs it."""
    path = DATA_DIRECTORY / "espeak-es.flac"
    assert_check_matches_snapshot("whisper_tiny_detected_language", Guard(whisper_tiny, seed=0), path)


def test_whisper_tiny_forced_language(whisper_tiny):
    path = DATA_DIRECTORY / "espeak-zh.flac"
    assert_check_matches_snapshot("whisper_tiny_forced_language", Guard(whisper_tiny, seed=0), path, language="zh")


def test_whisper_tiny_no_speech(whisper_tiny):
    guard = Guard(whisper_tiny, seed=0)
    assert_check_matches_snapshot("whisper_tiny_no_speech", guard, make_integer_noise(), sample_rate=SAMPLE_RATE)


def test_wav2vec2_attacked(wav2vec2):
    path = DATA_DIRECTORY / "attacked-wav2vec2.flac"
    assert_check_matches_snapshot("wav2vec2_attacked", Guard(wav2vec2, seed=0), path)


def test_deepspeech_clean(deepspeech):
    assert_check_matches_snapshot("deepspeech_clean", Guard(deepspeech, seed=0), CLEAN_PATH)


def test_deepspeech_unsupported_language(deepspeech):
    path = DATA_DIRECTORY / "espeak-de.flac"
    assert_check_matches_snapshot("deepspeech_unsupported_language", Guard(deepspeech, seed=0), path)


def test_deepspeech_long_recording(deepspeech):
    guard = Guard(deepspeech, seed=0)
    assert_check_matches_snapshot("deepspeech_long_recording", guard, make_long_recording(), sample_rate=SAMPLE_RATE)


def test_black_box_attacked():
    assert_check_matches_snapshot("black_box_attacked", Guard(BLACK_BOX, seed=0), CLEAN_PATH)


def test_external_transcript_short():
    transcript = "he was not a well liked old farmer"
    assert_check_matches_snapshot("external_transcript_short", Guard(seed=0), CLEAN_PATH, transcript=transcript)


def test_external_transcript_long():
    transcript = "he was not an ill disposed young man he might even have been made a cheerful shopkeeper himself"
    assert_check_matches_snapshot(
        "external_transcript_long", Guard(seed=0), make_long_recording(), sample_rate=SAMPLE_RATE, transcript=transcript
    )
