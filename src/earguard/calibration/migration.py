"""Validation of a user's profile, and its conversion from an earlier version of the default detector."""

import logging
from collections.abc import Sequence

import numpy as np

from earguard.calibration.builtin_profiles import find_builtin_profile
from earguard.calibration.profile import EXTERNAL_TRANSCRIPT, Profile, ProfileKey
from earguard.detectors import DEFAULT_DETECTOR
from earguard.detectors.witness.config import DEFAULT_VERSION
from earguard.errors import ProfileError
from earguard.recognizers.base import ModelFamily

_QUANTILE_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.98)
# For each earlier detector version and model: those quantiles of the scores in its built-in profile.
_QUANTILES_BY_VERSION: dict[str, dict[str, Sequence[float]]] = {
    "1": {
        "deepspeech:small": (13.35, 20.29, 26.11, 28.5, 33.12),
        EXTERNAL_TRANSCRIPT: (3.0, 4.12, 5.5, 6.95, 8.9),
        "facebook/wav2vec2-base-960h": (6.0, 8.42, 11.04, 13.07, 14.89),
        "openai/whisper-base": (0.0, 1.24, 2.92, 4.69, 7.11),
        "openai/whisper-small": (0.0, 1.24, 2.67, 4.25, 5.23),
        "openai/whisper-tiny": (0.06, 2.28, 3.95, 6.35, 9.6),
    },
}
# Profiles of these versions have scores with the same distribution as the current default detector.
_EQUIVALENT_VERSIONS = frozenset({"2", "3"})
_EXTERNAL_TRANSCRIPT_FIELDS = {"asr": EXTERNAL_TRANSCRIPT, "fingerprint": EXTERNAL_TRANSCRIPT}
_logger = logging.getLogger("earguard")


def resolve_user_profile(profile: Profile, key: ProfileKey, family: ModelFamily | None) -> Profile:
    """Return `profile` if it matches `key`, or its migration if only the detector version is older.

    Raises:
        ProfileError: The profile was fitted for another configuration.
    """
    differences = profile.subject.list_differences(key)
    if not differences:
        return profile
    if not _can_migrate(profile.subject, key):
        raise ProfileError(f"the profile was fitted for {'; '.join(differences)}. Run `earguard calibrate` again")
    reference = find_builtin_profile(key, family)
    if profile.word_threshold is None:
        profile = profile.model_copy(update={"word_threshold": reference.word_threshold})
    _logger.warning(
        "The profile is for version %s of the detector, and was converted. For an exact rate, calibrate again.",
        profile.subject.detector_version,
    )
    if profile.subject.detector_version not in _EQUIVALENT_VERSIONS:
        profile = _map_scores(profile, reference)
    return profile.model_copy(update={"subject": key})


def _can_migrate(stored_key: ProfileKey, key: ProfileKey) -> bool:
    known_versions = _EQUIVALENT_VERSIONS | _QUANTILES_BY_VERSION.keys()
    if key.detector != DEFAULT_DETECTOR or stored_key.detector_version not in known_versions:
        return False
    if key.detector_version != DEFAULT_VERSION:
        return False
    upgraded_key = stored_key.model_copy(update={"detector_version": key.detector_version})
    return not upgraded_key.list_differences(key)


def _map_scores(profile: Profile, reference: Profile) -> Profile:
    """Map the scores by quantile matching between the two versions' built-in profiles; there is no audio to rescore."""
    quantiles_by_model = _QUANTILES_BY_VERSION[profile.subject.detector_version]
    if reference.subject.asr not in quantiles_by_model:
        # That version had one profile for all black-box engines.
        reference = find_builtin_profile(reference.subject.model_copy(update=_EXTERNAL_TRANSCRIPT_FIELDS), None)
    old_quantiles = np.array(quantiles_by_model[reference.subject.asr])
    new_quantiles = np.quantile(reference.scores, _QUANTILE_LEVELS)
    old_scores = np.array(profile.scores)
    tail_scale = np.maximum(1, old_scores / old_quantiles[-1])
    new_scores = np.interp(old_scores, old_quantiles, new_quantiles) * tail_scale
    return profile.model_copy(update={"scores": tuple(new_scores.round(3).tolist())})
