"""The `earguard calibrate` command."""

from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option

from earguard.calibration import DEFAULT_FALSE_POSITIVE_RATE
from earguard.cli import options
from earguard.cli.batch import map_entries
from earguard.cli.inputs import get_transcript_modes, resolve_inputs, validate_asr_option
from earguard.cli.output import ProgressReporter, get_exit_status, print_notice
from earguard.corpus.entry import Entry
from earguard.detectors import DEFAULT_DETECTOR
from earguard.errors import ProfileError, UsageError
from earguard.recognizers import DEFAULT_ASR

if TYPE_CHECKING:
    from earguard.calibration.profile import Profile
    from earguard.guard.job import CalibrationJob


def calibrate_detector(
    context: Context,
    inputs: options.Inputs,
    output_path: Annotated[Path, Option("--out", help="The path of the profile to write.")],
    false_positive_rate: options.FalsePositiveRate = DEFAULT_FALSE_POSITIVE_RATE,
    asr: options.Asr = DEFAULT_ASR,
    detector: options.Detector = DEFAULT_DETECTOR,
    language: options.Language = None,
    device: options.Device = None,
    worker_count: options.WorkerCount = None,
    seed: options.DefenseSeed = None,
) -> None:
    """Calibrate the false-positive rate on benign audio. It requires neither attacks nor reference transcripts.

    If a manifest has a `transcript` for every clip, the profile is for the external engine that produced them.
    """
    entries = resolve_inputs(inputs)
    validate_asr_option(context, entries)
    has_external_transcripts = _get_transcript_mode(entries)

    from earguard.calibration.fitting import validate_clip_count
    from earguard.guard.guard import Guard
    from earguard.guard.job import CalibrationJob

    validate_clip_count(len(entries), false_positive_rate)
    _validate_replaceable(output_path)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    guard = Guard(asr, detector=detector, language=language, device=device, seed=seed)
    job = CalibrationJob(device, guard, has_external_transcripts)
    profile, error_count = run_calibration(job, entries, false_positive_rate, worker_count)
    profile.save(output_path)
    print_notice(
        f"Calibrated on {len(profile.scores)} of {len(entries)} clips. "
        f"Use it with: earguard check --profile {output_path}"
    )
    raise Exit(get_exit_status(has_errors=error_count > 0))


def run_calibration(
    job: CalibrationJob, entries: list[Entry], false_positive_rate: float, worker_count: int | None
) -> tuple[Profile, int]:
    """Score `entries` with a progress bar. Return the fitted profile and the number of entries that failed."""
    from earguard.calibration.fitting import fit_profile
    from earguard.jobs.pools import WorkerConfig

    samples = []
    worker_config = WorkerConfig(worker_count)
    with (
        ProgressReporter("Calibrating", len(entries)) as reporter,
        map_entries(job, entries, worker_config, reporter, get_argument=attrgetter("transcript")) as results,
    ):
        for _, sample in results:
            samples.append(sample)
            reporter.advance_progress()
    pipeline = job.load()
    return fit_profile(pipeline.profile_key, samples, false_positive_rate, pipeline.provenance), reporter.error_count


def _get_transcript_mode(entries: list[Entry]) -> bool:
    """Return whether the valid entries have external transcripts, which must hold for all or none of them."""
    modes = get_transcript_modes(entries)
    if not modes:
        raise UsageError(f"{entries[0].path}: {entries[0].error}")
    if len(modes) > 1:
        raise UsageError("only some clips have a `transcript`; calibration requires one for all clips or for none")
    return True in modes


def _validate_replaceable(output_path: Path) -> None:
    from earguard.calibration.profile import Profile

    if not output_path.exists():
        return
    try:
        Profile.load(output_path)
    except ProfileError as error:
        raise UsageError(f"--out {output_path} exists and is not a profile, so it will not be replaced") from error
