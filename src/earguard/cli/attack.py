"""The `earguard attack` command."""

from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from earguard.cli import options
from earguard.cli.inputs import (
    get_local_source,
    get_output_filename,
    read_impulse_responses,
    resolve_inputs,
    validate_unique_outputs,
)
from earguard.cli.output import ProgressReporter, get_exit_status
from earguard.corpus.entry import STDIN, Entry
from earguard.recognizers import DEFAULT_ASR

if TYPE_CHECKING:
    from earguard.attacks.batch import JournalRecord
    from earguard.attacks.runner import AttackRequest
    from earguard.audio import Audio


def attack_clips(
    inputs: options.Inputs,
    method: Annotated[str, Option("--with", help="An attack from `earguard list`.")],
    output_directory: Annotated[Path, Option("--out", help="The directory for successful adversarial examples.")],
    asr: options.Asr = DEFAULT_ASR,
    target: Annotated[
        str | None, Option("--target", help="The target transcript. An empty string mutes the recognizer.")
    ] = None,
    goal: Annotated[
        str | None, Option("--goal", help="sentence, word (change one word), mute, untargeted or hidden.")
    ] = None,
    snr_db: Annotated[
        float | None, Option("--snr", help="The minimum signal-to-perturbation ratio in dB; 25 for most attacks.")
    ] = None,
    max_steps: Annotated[
        int | None, Option("--steps", help="The maximum number of steps or queries; 300 for most attacks.")
    ] = None,
    defense_specs: Annotated[
        list[str] | None,
        Option("--against", metavar="DEFENSE", help="Adaptively evade this detector or purifier. May be repeated."),
    ] = None,
    profile_path: Annotated[
        Path | None, Option("--profile", help="The calibration profile of the single detector in --against.")
    ] = None,
    external_transcript: Annotated[
        bool,
        Option(
            "--external-transcript",
            help="The detectors in --against receive only the recognizer's text, as with `check --transcript`.",
        ),
    ] = False,
    prefix_path: Annotated[
        Path | None, Option("--prefix", help="Reuse the universal prefix that a mute-prefix run saved.")
    ] = None,
    impulse_response_path: options.ImpulseResponsePath = None,
    language: options.Language = None,
    device: options.Device = None,
    worker_count: options.WorkerCount = None,
    ray_address: options.RayAddress = None,
    seed: Annotated[int, Option("--seed", min=0, help="The seed of the attack's random number generator.")] = 0,
    json_output: options.JsonOutput = False,
) -> None:
    """Generate adversarial examples to test a model that you run.

    Each successful example is saved as OUT/<stem>.wav. Repeating the command resumes an interrupted run. The exit
    status is 0 if every attack succeeded, 1 if one failed, and 2 on any error.
    """
    entries = resolve_inputs(inputs)
    validate_unique_outputs(entries, output_directory)

    from earguard.attacks.base import is_universal_attack
    from earguard.attacks.batch import fit_universal_perturbation, run_attack_batch
    from earguard.attacks.defenses import create_target_defenses
    from earguard.attacks.harness import resolve_goal
    from earguard.attacks.job import AttackJob
    from earguard.attacks.spec import AttackSpec
    from earguard.jobs.journal import Journal
    from earguard.jobs.pools import WorkerConfig

    requests = [_create_request(entry, target) for entry in entries]
    has_failures = False
    with ProgressReporter("Attacking", len(entries), json_output=json_output) as reporter:
        spec = AttackSpec.parse(method)
        worker_config = WorkerConfig(worker_count, ray_address)
        budget = spec.resolve_budget(snr_db, max_steps, is_adaptive=bool(defense_specs))
        for entry, request in zip(entries, requests, strict=True):
            if not entry.error:
                # An invalid goal must fail before any model is loaded.
                resolve_goal(spec.attack_class, goal, request.target, adaptive=bool(defense_specs))
        spec.validate_inputs(
            has_prefix=prefix_path is not None, has_impulse_responses=impulse_response_path is not None
        )
        job = AttackJob(
            device,
            method,
            asr,
            budget,
            language=language,
            goal=goal,
            seed=seed,
            impulse_responses=tuple(read_impulse_responses(impulse_response_path)),
            defenses=create_target_defenses(
                defense_specs or [],
                [] if profile_path is None else [profile_path],
                external_transcript=external_transcript,
            ),
            universal_perturbation=None if prefix_path is None else prefix_path.read_bytes(),
        )
        if job.defenses:
            job.load()  # An invalid defense must fail once, and not for each clip.

        with Journal(output_directory) as journal:
            if is_universal_attack(spec.attack_class) and prefix_path is None:
                job = fit_universal_perturbation(job, requests, journal, reporter.set_description)
            results = run_attack_batch(job, requests, journal, worker_config, reporter.set_description)
            for entry, request, result in zip(entries, requests, results, strict=True):
                if isinstance(result, Exception):
                    reporter.print_error(entry.path, result)
                else:
                    has_failures |= not result["success"]
                    _print_result(reporter, entry, result, output_directory / request.name)
    raise Exit(get_exit_status(has_errors=reporter.error_count > 0, has_failures=has_failures))


def _create_request(entry: Entry, target: str | None) -> AttackRequest:
    """Create the request for `entry`. `target` overrides the manifest, in which an empty cell means no target."""
    from earguard.attacks.runner import AttackRequest

    if target is None:
        target = entry.target or None
    # A carrier is read more than once, which standard input does not support.
    read_carrier = cache(_read_carrier) if entry.path == STDIN else _read_carrier
    return AttackRequest(get_output_filename(entry), partial(read_carrier, entry), target)


def _read_carrier(entry: Entry) -> Audio:
    from earguard.audio import MAX_SEGMENT_S
    from earguard.audio.windows import read

    return read(get_local_source(entry), max_s=MAX_SEGMENT_S)


def _print_result(reporter: ProgressReporter, entry: Entry, result: JournalRecord, output_path: Path) -> None:
    record = {"path": entry.path, **result, "out": str(output_path) if result["success"] else None}
    if result["success"]:
        snr_suffix = "" if result["snr_db"] is None else f", SNR {result['snr_db']:.1f} dB"
        details = {"before": result["before"], "heard": result["heard"] or "", "saved": f"{output_path}{snr_suffix}"}
        reporter.print_result(record, "SUCCEEDED", "green", details)
    else:
        reporter.print_result(record, "FAILED", "yellow", {"after": f"{result['steps']} steps; nothing was saved"})
