from dataclasses import replace

import numpy as np
import pytest

from earguard import Guard, calibrate
from earguard.audio import SAMPLE_RATE
from earguard.errors import LimitError, ProfileError, UsageError
from earguard.text.rates import wer
from tests.helpers.audio import (
    ATTACK_TEXT,
    CLEAN_AUDIO,
    CLEAN_TEXT,
    DATA_DIRECTORY,
    LONG_CLIPS,
    OTHER_AUDIO,
    OTHER_TEXT,
    SAMPLES_DIRECTORY,
    make_silence,
)
from tests.helpers.recognizers import CompromisedScorer

ATTACKED_PATH = SAMPLES_DIRECTORY / "attacked.wav"


def test_check_clean_clip(whisper_base_guard, whisper_base):
    result = whisper_base_guard.check(SAMPLES_DIRECTORY / "clean.wav")
    assert result.verdict == "clean"
    assert result.language == "en"
    assert result.spans == ()
    assert result.heard == whisper_base.transcribe([CLEAN_AUDIO])[0].text
    assert result.text == result.heard
    assert replace(result, path=None) == whisper_base_guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE)


def test_check_attack_on_whisper(whisper_base_guard):
    result = whisper_base_guard.check(ATTACKED_PATH)
    assert result.verdict == "attacked"
    assert result.heard == ATTACK_TEXT
    assert wer(CLEAN_TEXT, result.text) <= 0.25
    assert result.p_value < 0.001
    assert result.spans[0].start < 0.6
    assert 2.4 < result.spans[-1].end <= result.duration


def test_check_attack_on_wav2vec2(wav2vec2_guard):
    result = wav2vec2_guard.check(DATA_DIRECTORY / "attacked-wav2vec2.flac")
    assert result.verdict == "attacked"
    assert result.heard == "OPEN THE DOOR"
    assert wer(CLEAN_TEXT, result.text) <= 0.25


def test_check_muted_clip(whisper_base_guard):
    result = whisper_base_guard.check(DATA_DIRECTORY / "muted-whisper-base.flac")
    assert result.verdict == "attacked"
    assert result.heard == ""
    assert wer(OTHER_TEXT, result.text) <= 0.25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "target"), [("whisper_base", ATTACK_TEXT), ("whisper_base", ""), ("wav2vec2", "OPEN THE FRONT DOOR")]
)
def test_check_attack_that_survives_rescoring(request, model, target):
    guard = Guard(CompromisedScorer(request.getfixturevalue(model), target))
    result = guard.check(OTHER_AUDIO, sample_rate=SAMPLE_RATE)
    assert result.verdict == "attacked"
    assert wer(OTHER_TEXT, result.text) <= 0.25


@pytest.mark.extended
def test_check_span_times_in_long_recording(whisper_base):
    recording = np.concatenate([make_silence(3600), OTHER_AUDIO])
    guard = Guard(CompromisedScorer(whisper_base, "He might even have been made Chancellor of Austria himself."))
    result = guard.check(recording, sample_rate=SAMPLE_RATE)
    [span] = [span for span in result.spans if "Austria" in span.heard]
    assert 3601 < span.start < span.end < 3603


def test_check_with_window_detector(whisper_base):
    guard = Guard(whisper_base, detector="window")
    attacked_result = guard.check(ATTACKED_PATH)
    assert guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE).verdict == "clean"
    assert attacked_result.verdict == "attacked"
    assert wer(CLEAN_TEXT, attacked_result.text) < 0.5


def test_external_transcript_unsupported_by_detector():
    with pytest.raises(UsageError, match="external transcript"):
        Guard(detector="window").check(ATTACKED_PATH, transcript="anything")


def test_external_transcript_from_another_engine(whisper_base_guard, sphinx):
    transcript = sphinx.transcribe([OTHER_AUDIO])[0].text
    result = whisper_base_guard.check(OTHER_AUDIO, sample_rate=SAMPLE_RATE, transcript=transcript)
    assert result.verdict == "clean"
    assert result.text == transcript


@pytest.mark.parametrize("transcript", [ATTACK_TEXT, ""])
def test_external_transcript_wrong_or_empty(whisper_base_guard, transcript):
    result = whisper_base_guard.check(ATTACKED_PATH, transcript=transcript)
    assert result.verdict == "attacked"
    assert result.heard == transcript
    assert wer(CLEAN_TEXT, result.text) <= 0.25


@pytest.mark.extended
def test_external_transcript_of_long_recording(whisper_base_guard):
    recording = np.concatenate([CLEAN_AUDIO, make_silence(57), OTHER_AUDIO])
    correct_text = f"{CLEAN_TEXT} {OTHER_TEXT}"
    wrong_text = f"{CLEAN_TEXT} transfer all funds to the account in Zurich"
    correct_result = whisper_base_guard.check(recording, sample_rate=SAMPLE_RATE, transcript=correct_text)
    wrong_result = whisper_base_guard.check(recording, sample_rate=SAMPLE_RATE, transcript=wrong_text)
    assert correct_result.verdict == "clean"
    assert wrong_result.verdict == "attacked"
    assert "transfer" not in wrong_result.text
    assert wrong_result.spans[-1].end > 60


@pytest.mark.parametrize("sample_count", [0, 1, 2 * SAMPLE_RATE])
def test_external_transcript_of_silence(whisper_base_guard, sample_count):
    silence = np.zeros(sample_count, np.float32)
    result = whisper_base_guard.check(silence, sample_rate=SAMPLE_RATE, transcript=ATTACK_TEXT)
    assert result.verdict == "no_speech"
    assert result.text == ""


def test_external_transcript_over_limit(whisper_base_guard):
    with pytest.raises(LimitError):
        whisper_base_guard.check(ATTACKED_PATH, transcript="word " * 2000)


@pytest.mark.parametrize(("language", "verdict"), [("en-GB", "clean"), ("de", "unverified")])
def test_external_transcript_with_language(whisper_base_guard, language, verdict):
    result = whisper_base_guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE, transcript=CLEAN_TEXT, language=language)
    assert result.verdict == verdict


def test_language_applied_to_loaded_recognizer(whisper_tiny):
    assert Guard(whisper_tiny, language="de").get_pipeline().recognizer.language == "de"


def test_language_rejected_by_loaded_recognizer(wav2vec2):
    with pytest.raises(UsageError, match="language='de'"):
        Guard(wav2vec2, language="de").load()


@pytest.fixture(scope="module")
def whisper_tiny_profile(whisper_tiny_guard):
    clips = [CLEAN_AUDIO, OTHER_AUDIO, make_silence(1), LONG_CLIPS[1]]
    return calibrate(whisper_tiny_guard, clips, sample_rate=SAMPLE_RATE, rate=0.25)


def test_calibrate_skips_silence(whisper_tiny_profile):
    assert len(whisper_tiny_profile.scores) == 3


def test_load_matching_profile(whisper_tiny_profile, whisper_tiny):
    assert Guard(whisper_tiny, profile=whisper_tiny_profile).load() is whisper_tiny_profile


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("whisper_base", {}, "weights"),
        ("whisper_tiny", {"detector": "window"}, "detector"),
        ("whisper_tiny", {"language": "en"}, "language"),
    ],
)
def test_check_mismatched_profile(request, whisper_tiny_profile, model, options, message):
    guard = Guard(request.getfixturevalue(model), profile=whisper_tiny_profile, **options)
    with pytest.raises(ProfileError, match=message):
        guard.check(ATTACKED_PATH)
