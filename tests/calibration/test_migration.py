import numpy as np
import pytest

from earguard import Guard, Profile
from earguard.audio import SAMPLE_RATE
from earguard.calibration.migration import resolve_user_profile
from earguard.detectors.witness.config import DEFAULT_VERSION
from earguard.errors import ProfileError
from tests.helpers.audio import ATTACK_TEXT, CLEAN_AUDIO, DATA_DIRECTORY
from tests.helpers.recognizers import CompromisedScorer


@pytest.fixture
def version_1_profile():
    return Profile.load(DATA_DIRECTORY / "profile-witness-1.json")


def test_migration_from_version_1(version_1_profile, whisper_tiny, whisper_tiny_guard, caplog):
    migrated = Guard(whisper_tiny, profile=version_1_profile).load()
    builtin_quantile = np.quantile(whisper_tiny_guard.load().scores, 0.95)
    assert "calibrate again" in caplog.text
    assert migrated.rate == version_1_profile.rate
    assert migrated.margin == version_1_profile.margin
    assert len(migrated.scores) == len(version_1_profile.scores)
    assert np.quantile(migrated.scores, 0.95) == pytest.approx(builtin_quantile, rel=0.05)


def test_migrated_profile_verdicts(version_1_profile, whisper_tiny):
    benign_guard = Guard(whisper_tiny, profile=version_1_profile)
    attacked_guard = Guard(CompromisedScorer(whisper_tiny, ATTACK_TEXT), profile=version_1_profile)
    assert benign_guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE).verdict == "clean"
    assert attacked_guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE).verdict == "attacked"


def test_migration_rejects_other_weights(version_1_profile):
    key = version_1_profile.subject.model_copy(update={"fingerprint": "other", "detector_version": DEFAULT_VERSION})
    with pytest.raises(ProfileError, match="weights"):
        resolve_user_profile(version_1_profile, key, "whisper")


def test_migration_rejects_unknown_version(version_1_profile):
    key = version_1_profile.subject.model_copy(update={"detector_version": DEFAULT_VERSION})
    newer_key = key.model_copy(update={"detector_version": "99"})
    with pytest.raises(ProfileError, match="detector_version 99"):
        resolve_user_profile(version_1_profile.model_copy(update={"subject": newer_key}), key, "whisper")


def test_migration_from_version_2_keeps_scores(caplog):
    stored = Profile.load(DATA_DIRECTORY / "profile-witness-2.json")
    key = stored.subject.model_copy(update={"detector_version": DEFAULT_VERSION})
    migrated = resolve_user_profile(stored, key, "whisper")
    assert migrated.subject == key
    assert migrated.scores == stored.scores
    assert migrated.word_threshold == 0
    assert "calibrate again" in caplog.text


def test_migration_rejects_custom_config():
    stored = Profile.load(DATA_DIRECTORY / "profile-witness-2.json")
    key = stored.subject.model_copy(update={"detector_version": f"{DEFAULT_VERSION}-custom"})
    with pytest.raises(ProfileError, match="detector_version"):
        resolve_user_profile(stored, key, "whisper")
