import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard import Profile
from earguard.calibration.fitting import CalibrationSample, fit_profile
from earguard.calibration.profile import get_min_clip_count
from earguard.errors import ProfileError, UsageError
from tests.helpers.audio import DATA_DIRECTORY
from tests.helpers.profiles import CLIP_S, PROFILE_KEY, make_profile

FORMAT_1_PATH = DATA_DIRECTORY / "profile-format-1.json"


@pytest.mark.parametrize(("rate", "expected"), [(0.01, 99), (0.05, 19), (0.003, 333)])
def test_get_min_clip_count(rate, expected):
    assert get_min_clip_count(rate) == expected


def test_fit_profile_too_few_clips():
    with pytest.raises(UsageError, match="at least 99 clips"):
        make_profile(range(98))


@pytest.mark.parametrize(("rate", "expected"), [(0.01, 98), (0.1, 89)])
def test_fit_profile_word_threshold(rate, expected):
    samples = [CalibrationSample(0.0, CLIP_S, word_score) for word_score in range(99)]
    assert fit_profile(PROFILE_KEY, samples, rate).word_threshold == expected


def test_p_value_false_positive_rate_with_skewed_scores():
    trials = np.random.default_rng(0).lognormal(size=(3000, 40))
    is_flagged = [make_profile(scores[1:], 0.05).p_value(scores[0]) <= 0.05 for scores in trials]
    assert np.mean(is_flagged) == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize("clip_count", [10, 1000])
def test_p_value_false_positive_rate_of_long_recordings(clip_count):
    rng = np.random.default_rng(0)
    profile = make_profile(rng.gumbel(size=3000))
    max_scores = rng.gumbel(size=(1500, clip_count)).max(axis=1)
    is_flagged = [profile.p_value(score, CLIP_S * clip_count) <= 0.01 for score in max_scores]
    assert 0.002 < np.mean(is_flagged) < 0.02


def test_p_value_high_score_despite_padding_and_outlier():
    profile = make_profile([*np.random.default_rng(0).gumbel(size=400), 500])
    assert profile.p_value(25, speech_s=10 * 3600) < 0.01


@given(st.lists(st.floats(0, 100), min_size=19, max_size=60), st.floats(0, 200), st.floats(0, 200), st.floats(0, 1e5))
def test_p_value_decreases_with_score(scores, first_score, second_score, speech_s):
    profile = make_profile(scores, 0.05)
    low_score, high_score = sorted([first_score, second_score])
    assert 0 <= profile.p_value(high_score, speech_s) <= profile.p_value(low_score, speech_s) <= 1


def test_margin_raises_threshold_but_not_p_value():
    profile = make_profile(range(99))
    with_margin = profile.model_copy(update={"margin": 2})
    assert profile.is_alarm(99)
    assert not with_margin.is_alarm(99)
    assert with_margin.is_alarm(120)
    assert with_margin.p_value(99) == profile.p_value(99)


def test_threshold_separates_flagged_scores():
    profile = make_profile(range(99))
    assert not profile.is_alarm(profile.threshold - 1e-3)
    assert profile.is_alarm(profile.threshold + 1e-3)


def test_save_load_round_trip(tmp_path):
    profile = make_profile(range(99))
    profile.save(tmp_path / "profile.json")
    assert Profile.load(tmp_path / "profile.json") == profile


def test_load_format_1():
    profile = Profile.load(FORMAT_1_PATH)
    assert profile.subject.asr == "openai/whisper-tiny"
    assert profile.rate == 0.2
    assert profile.p_value(2.5) == 0.6


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        pytest.param({"schema": 2}, "upgrade", id="newer_schema"),
        pytest.param({"scores": [1]}, "requires 4", id="too_few_scores"),
        pytest.param({"scores": [float("nan")] * 9}, "finite", id="nan_scores"),
    ],
)
def test_load_invalid_profile(tmp_path, overrides, message):
    path = tmp_path / "profile.json"
    path.write_text(json.dumps(json.loads(FORMAT_1_PATH.read_text()) | overrides))
    with pytest.raises(ProfileError, match=message):
        Profile.load(path)
