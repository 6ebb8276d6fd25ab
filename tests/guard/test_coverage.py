"""Speech that is quiet, on another channel or in another language must not be missing from a clean result."""

import numpy as np
import pytest

from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from earguard.text.normalize import normalize_text
from tests.helpers.audio import (
    ATTACK_TEXT,
    CLEAN_AUDIO,
    CLEAN_TEXT,
    DATA_DIRECTORY,
    OTHER_AUDIO,
    OTHER_TEXT,
    make_silence,
    make_white_noise,
)

GERMAN_AUDIO = read(DATA_DIRECTORY / "espeak-de.flac")
GERMAN_TEXT = "Guten Morgen, ich möchte heute mit dem Zug nach Berlin fahren."
QUIET_GAIN = 10 ** (-30 / 20)
LOUD_THEN_QUIET = np.concatenate([CLEAN_AUDIO, QUIET_GAIN * OTHER_AUDIO])


def check_samples(guard, samples, **options):
    return guard.check(samples, sample_rate=SAMPLE_RATE, **options)


def test_quiet_speaker_is_transcribed(whisper_tiny_guard):
    result = check_samples(whisper_tiny_guard, LOUD_THEN_QUIET)
    assert result.verdict == "clean"
    assert "young man" in normalize_text(result.text)
    assert "might even have been" in normalize_text(result.text)


def test_external_transcript_without_quiet_speaker(whisper_tiny_guard):
    result = check_samples(whisper_tiny_guard, LOUD_THEN_QUIET, transcript=CLEAN_TEXT)
    assert result.verdict == "attacked"
    assert "muted_speech" in result.reasons
    assert "might even have been" in normalize_text(result.text)


@pytest.mark.parametrize(
    ("transcript", "verdict"), [(f"{OTHER_TEXT} {CLEAN_TEXT}", "clean"), (CLEAN_TEXT, "attacked")], ids=["both", "loud"]
)
def test_external_transcript_with_quiet_overlapping_channel(whisper_tiny_guard, transcript, verdict):
    left = np.pad(CLEAN_AUDIO, (0, len(OTHER_AUDIO) - len(CLEAN_AUDIO)))
    stereo = np.stack([left, 0.1 * OTHER_AUDIO], axis=1)
    assert check_samples(whisper_tiny_guard, stereo, transcript=transcript).verdict == verdict


def test_click_does_not_mask_quiet_speech(whisper_tiny_guard):
    audio = np.concatenate([make_white_noise(0.03, 0.3), make_silence(0.3), QUIET_GAIN * CLEAN_AUDIO])
    assert check_samples(whisper_tiny_guard, audio, transcript=CLEAN_TEXT).verdict == "clean"


def test_two_languages_in_one_clip(whisper_base_guard):
    result = check_samples(whisper_base_guard, np.concatenate([CLEAN_AUDIO, make_silence(0.5), GERMAN_AUDIO]))
    assert result.verdict == "clean"
    assert "young man" in result.text
    assert "Berlin" in result.text


def test_forced_language_differs_from_speech(whisper_tiny_guard):
    result = check_samples(whisper_tiny_guard, GERMAN_AUDIO, language="en")
    assert result.verdict != "clean"
    assert "language_mismatch" in result.reasons
    assert result.language == "de"


@pytest.mark.parametrize(
    ("transcript", "verdict"),
    [(GERMAN_TEXT, "clean"), (GERMAN_TEXT.replace("Berlin", "Krankenhaus"), "attacked")],
    ids=["correct", "wrong_word"],
)
def test_external_transcript_in_german(whisper_tiny_guard, transcript, verdict):
    result = check_samples(whisper_tiny_guard, GERMAN_AUDIO, transcript=transcript)
    assert result.verdict == verdict
    assert result.language == "de"


def test_transcript_of_unintelligible_speech_is_refused(whisper_tiny_guard):
    audio = CLEAN_AUDIO + make_white_noise(3, 2.5 * CLEAN_AUDIO.std())[: len(CLEAN_AUDIO)]
    result = check_samples(whisper_tiny_guard, audio, transcript=ATTACK_TEXT)
    assert result.verdict != "clean"
    assert "door" not in result.text
