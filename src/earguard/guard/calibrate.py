"""Calibration of a guard on benign recordings."""

from collections.abc import Sequence

from earguard.audio import AudioSource
from earguard.calibration import DEFAULT_FALSE_POSITIVE_RATE
from earguard.calibration.fitting import fit_profile, validate_clip_count
from earguard.calibration.profile import Profile
from earguard.errors import UsageError
from earguard.guard.guard import Guard


def calibrate(
    guard: Guard,
    clips: Sequence[AudioSource],
    *,
    rate: float = DEFAULT_FALSE_POSITIVE_RATE,
    sample_rate: int | None = None,
    transcripts: Sequence[str] | None = None,
) -> Profile:
    """Fit a profile for `guard`. It requires neither attacks nor reference transcripts.

    Args:
        guard: The recognizer and detector to calibrate.
        clips: Benign recordings like those that will be checked. At least `1 / rate - 1` must have speech.
        rate: The target false-positive rate, above 0 and at most 0.5.
        sample_rate: In Hz; required for clips that are arrays.
        transcripts: An external engine's output for each clip, to calibrate checks of that engine's transcripts.

    Raises:
        UsageError: There are too few clips, or `transcripts` has a different length.
    """
    validate_clip_count(len(clips), rate)
    if transcripts is not None and len(transcripts) != len(clips):
        raise UsageError(f"transcripts has {len(transcripts)} items; expected one for each of {len(clips)} clips")
    pipeline = guard.get_pipeline(external_transcript=transcripts is not None)
    samples = []
    for index, clip in enumerate(clips):
        transcript = None if transcripts is None else transcripts[index]
        samples.append(pipeline.run(clip, sample_rate, transcript=transcript).calibration_sample)
    return fit_profile(pipeline.profile_key, samples, rate, pipeline.provenance)
