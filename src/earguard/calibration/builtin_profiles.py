"""Lookup of the profiles that are distributed with the package."""

import logging
from functools import cache
from pathlib import Path

from earguard.calibration.profile import EXTERNAL_TRANSCRIPT, Profile, ProfileKey
from earguard.errors import ProfileError
from earguard.recognizers import DEFAULT_ASR, DEFAULT_CTC
from earguard.recognizers.base import ModelFamily

PROFILE_DIRECTORY = Path(__file__).parent / "profiles"
_FALLBACK_MODELS: dict[ModelFamily | None, str] = {
    "whisper": DEFAULT_ASR,
    "ctc": DEFAULT_CTC,
    None: EXTERNAL_TRANSCRIPT,
}
_CALIBRATION_HINT = "run `earguard calibrate` on benign clips with the same options, and pass the result as --profile"
_logger = logging.getLogger("earguard")


@cache
def load_builtin_profiles() -> list[Profile]:
    return [Profile.load(path) for path in sorted(PROFILE_DIRECTORY.glob("*.json"))]


def find_builtin_profile(key: ProfileKey, family: ModelFamily | None) -> Profile:
    """Return the profile that matches `key`, or else that of the same engine, or of the default model of `family`.

    Args:
        key: The configuration to calibrate.
        family: None for a black-box recognizer or external transcripts.

    Raises:
        ProfileError: The detector has neither profile.
    """
    profiles = [profile for profile in load_builtin_profiles() if profile.subject.detector == key.detector]
    for profile in profiles:
        if not profile.subject.list_differences(key):
            return profile
    engine, has_model, _ = key.asr.partition(":")
    same_engine_profiles = [profile for profile in profiles if profile.subject.asr.startswith(f"{engine}:")]
    if has_model and same_engine_profiles:
        return same_engine_profiles[0]
    for profile in profiles:
        if profile.subject.asr == _FALLBACK_MODELS[family]:
            return profile
    raise ProfileError(f"the {key.detector} detector has no built-in profile for {key.asr}; {_CALIBRATION_HINT}")


def select_builtin_profile(key: ProfileKey, family: ModelFamily | None) -> Profile:
    """Return the result of `find_builtin_profile`, and log a warning if it is a fallback."""
    profile = find_builtin_profile(key, family)
    if profile.subject.list_differences(key):
        _logger.warning(
            "No profile matches %s with these options; using the profile of %s. For a known false-positive rate, %s.",
            key.asr,
            profile.subject.asr,
            _CALIBRATION_HINT,
        )
    return profile
