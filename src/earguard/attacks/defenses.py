"""Resolution of the defenses that an adaptive attack must evade."""

import os
from collections.abc import Iterable, Sequence

from earguard.attacks.adaptive.defended_model import TargetDefense
from earguard.calibration.profile import Profile
from earguard.detectors.spec import DefenseLike, DefenseSpec
from earguard.errors import UsageError

type ProfileLike = Profile | str | os.PathLike[str]


def create_target_defenses(
    defenses: Iterable[DefenseLike], profiles: Sequence[ProfileLike | None] = (), *, external_transcript: bool = False
) -> tuple[TargetDefense, ...]:
    """Parse the defenses, and assign the profiles to the detectors among them.

    Args:
        defenses: The purifiers, in the order of application, and the detectors.
        profiles: Either empty, or one for each detector. None selects the profile that `check` would use.
        external_transcript: Whether the detectors receive only the recognizer's text, as with `check --transcript`.

    Raises:
        UsageError: A defense is invalid, the number of profiles differs from the number of detectors, or
            `external_transcript` is set without a detector.
    """
    specs = [DefenseSpec.parse(defense) for defense in defenses]
    detector_count = sum(not spec.is_purifier for spec in specs)
    if profiles and len(profiles) != detector_count:
        raise UsageError(
            f"each --profile requires exactly one detector in --against; got {detector_count} detectors and "
            f"{len(profiles)} profiles"
        )
    if external_transcript and not detector_count:
        raise UsageError("--external-transcript requires a detector in --against")
    remaining_profiles = iter(profiles)
    target_defenses = []
    for spec in specs:
        profile = None if spec.is_purifier else next(remaining_profiles, None)
        if profile is not None and not isinstance(profile, Profile):
            profile = Profile.load(profile)
        target_defenses.append(TargetDefense(spec, profile, external_transcript))
    return tuple(target_defenses)
