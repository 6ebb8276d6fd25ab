"""Profiles with chosen scores."""

from earguard.calibration.fitting import CalibrationSample, fit_profile
from earguard.calibration.profile import ProfileKey

PROFILE_KEY = ProfileKey(asr="a", fingerprint="f", language=None, detector="witness", detector_version="1")
CLIP_S = 5.0


def make_profile(scores, rate=0.01, key=PROFILE_KEY):
    return fit_profile(key, [CalibrationSample(float(score), CLIP_S) for score in scores], rate)
