import pytest

from earguard import Guard
from earguard.audio import SAMPLE_RATE
from earguard.calibration.builtin_profiles import find_builtin_profile, load_builtin_profiles
from earguard.calibration.profile import ProfileKey
from earguard.detectors.witness.config import DEFAULT_CONFIG
from tests.helpers.audio import CLEAN_AUDIO, DATA_DIRECTORY, WHISPER_TINY


def test_builtin_witness_profiles_match_detector_version():
    keys = [profile.subject for profile in load_builtin_profiles() if profile.subject.detector == "witness"]
    assert {key.detector_version for key in keys} == {DEFAULT_CONFIG.version}


def test_builtin_profile_exact_match(caplog, whisper_tiny, whisper_base, wav2vec2):
    for recognizer in (whisper_tiny, whisper_base, wav2vec2):
        assert Guard(recognizer).load().subject.asr == recognizer.name
    assert not caplog.text


@pytest.mark.slow
def test_builtin_profile_fallback(caplog):
    guard = Guard(f"{WHISPER_TINY}.en")
    assert guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE).verdict == "clean"
    assert "earguard calibrate" in caplog.text
    assert guard.check(DATA_DIRECTORY / "espeak-de.flac").verdict == "unverified"


@pytest.mark.parametrize(("asr", "expected_prefix"), [("kaldi:models/en", "kaldi:"), ("openai:x", "--transcript")])
def test_fallback_prefers_profile_of_same_engine(asr, expected_prefix):
    key = ProfileKey(asr=asr, fingerprint="other", language="en", detector="witness", detector_version="0")
    assert find_builtin_profile(key, None).subject.asr.startswith(expected_prefix)
