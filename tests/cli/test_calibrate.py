import pytest

from earguard import Profile
from tests.helpers.audio import DATA_DIRECTORY, SAMPLES_DIRECTORY, WAV2VEC2


@pytest.mark.slow
def test_calibrate_profile_is_valid_only_for_its_recognizer(run_cli, tmp_path):
    clip_paths = [SAMPLES_DIRECTORY / "clean.wav", DATA_DIRECTORY / "austen-0930.flac"]
    profile_path = tmp_path / "profile.json"
    status, _, _ = run_cli("calibrate", *clip_paths, "--asr", WAV2VEC2, "--rate", 0.34, "--out", profile_path)
    assert status == 0
    assert len(Profile.load(profile_path).scores) == 2

    status, _, _ = run_cli("check", clip_paths[0], "--asr", WAV2VEC2, "--profile", profile_path)
    assert status == 0

    status, _, stderr = run_cli("check", clip_paths[0], "--profile", profile_path)
    assert status == 2
    assert "fitted for" in stderr
