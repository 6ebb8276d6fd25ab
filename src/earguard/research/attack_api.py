"""`earguard.attack`: the command `earguard attack` as a function, with its results in memory."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

from earguard.attacks.base import is_universal_attack
from earguard.attacks.defenses import ProfileLike, create_target_defenses
from earguard.attacks.harness import AttackResult, resolve_goal
from earguard.attacks.job import MAX_UNIVERSAL_CARRIER_COUNT, AttackJob
from earguard.attacks.spec import AttackLike, AttackSpec
from earguard.audio import MAX_SEGMENT_S, Audio, AudioSource
from earguard.audio.wav import quantize_pcm16
from earguard.audio.windows import read
from earguard.bench.context import StageCallback
from earguard.detectors.spec import DefenseLike, DefenseSpec
from earguard.dsp.impulse_response import read_impulse_response
from earguard.errors import EarguardError, UsageError
from earguard.jobs.pools import WorkerConfig
from earguard.jobs.runner import run_unordered
from earguard.recognizers import DEFAULT_ASR
from earguard.recognizers.resolution import RecognizerLike, create_recognizer_reference, get_recognizer_name
from earguard.research.arguments import create_worker_config, to_list
from earguard.research.attack_report import AttackBatchReport, AttackReport
from earguard.research.progress import show_progress


class _AttackOptions(TypedDict, total=False):
    """The keyword parameters of `attack`, for its overloads."""

    asr: RecognizerLike
    target: str | Sequence[str | None] | None
    goal: str | None
    against: DefenseLike | Sequence[DefenseLike] | None
    profile: ProfileLike | Sequence[ProfileLike | None] | None
    snr_db: float | None
    steps: int | None
    sample_rate: int | None
    language: str | None
    rooms: Sequence[AudioSource]
    prefix: str | os.PathLike[str] | None
    seed: int
    device: str | None
    jobs: int | None
    ray: str | None
    progress: bool


@overload
def attack(audio: AudioSource, method: AttackLike = ..., **options: Unpack[_AttackOptions]) -> AttackReport: ...
@overload
def attack(
    audio: list[Any] | tuple[Any, ...], method: AttackLike = ..., **options: Unpack[_AttackOptions]
) -> AttackBatchReport: ...
def attack(
    audio: AudioSource | list[Any] | tuple[Any, ...],
    method: AttackLike = "cw",
    *,
    asr: RecognizerLike = DEFAULT_ASR,
    target: str | Sequence[str | None] | None = None,
    goal: str | None = None,
    against: DefenseLike | Sequence[DefenseLike] | None = None,
    profile: ProfileLike | Sequence[ProfileLike | None] | None = None,
    snr_db: float | None = None,
    steps: int | None = None,
    sample_rate: int | None = None,
    language: str | None = None,
    rooms: Sequence[AudioSource] = (),
    prefix: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> AttackReport | AttackBatchReport:
    """Generate an adversarial example for one clip, or for each clip of a list.

    Args:
        audio: A path, encoded bytes, a binary file or an array, of 30 s at most; or a list of those.
        method: The attack: a name from `earguard list`, a class, an instance or a function.
        asr: The recognizer: a name, an instance, a class, or a function from samples to text.
        target: The target transcript, or a list with one for each clip. An empty string mutes the recognizer.
        goal: sentence, word, mute, untargeted or hidden. By default it is inferred from `target`.
        against: A defense to evade adaptively, or a list of them. Each is a name, a class, an instance or a function.
        profile: The profile of the detector in `against`, or a list with one for each detector.
        snr_db: The minimum ratio of carrier power to perturbation power. The default depends on the attack.
        steps: The maximum number of steps or queries. The default depends on the attack.
        sample_rate: In Hz; required for arrays.
        language: Forces Whisper's output language. For any other model, the language that it was trained on.
        rooms: Audio files with measured room impulse responses, for an over-the-air attack.
        prefix: The file that `earguard attack --with mute-prefix` saved. By default the prefix is fitted on `audio`.
        seed: The non-negative seed of the attack's random number generator.
        device: A PyTorch device name. The default is CUDA if available.
        jobs: The number of local worker processes. By default the attack runs in this process.
        ray: The address of a running Ray cluster, such as `ray://HOST:10001`. The audio is sent to its nodes.
        progress: Whether to show a progress bar on standard error.

    Returns:
        A report for one clip, or a sequence of them for a list. An attack that misses its goal has `success` False.
        In a list, so has a clip that cannot be attacked, such as a silent one, and its `error` is set.

    Raises:
        EarguardError: An argument is invalid, a clip cannot be read, or no clip can be attacked.
    """
    is_batch = isinstance(audio, list | tuple)
    sources = to_list(audio)
    targets = [target] * len(sources) if isinstance(target, str | None) else list(target)
    if not sources:
        raise UsageError(f"audio={audio!r} contains no clips")
    if len(targets) != len(sources):
        raise UsageError(f"target has {len(targets)} items; expected one for each of {len(sources)} clips")
    if seed < 0:
        raise UsageError(f"seed must be at least 0, got {seed}")

    spec = AttackSpec.parse(method)
    defenses = create_target_defenses(to_list(against), to_list(profile))
    goals = [resolve_goal(spec.attack_class, goal, clip_target, adaptive=bool(defenses)) for clip_target in targets]
    spec.validate_inputs(has_prefix=prefix is not None, has_impulse_responses=bool(rooms))
    worker_config = create_worker_config(jobs, ray)
    job = AttackJob(
        device,
        str(spec),
        create_recognizer_reference(asr, language),
        spec.resolve_budget(snr_db, steps, is_adaptive=bool(defenses)),
        language=language,
        goal=goal,
        seed=seed,
        impulse_responses=tuple(map(read_impulse_response, to_list(rooms))),
        universal_perturbation=None if prefix is None else Path(prefix).read_bytes(),
        defenses=defenses,
        attack_class=spec.attack_class,
    )
    names = [_get_clip_name(source, index) for index, source in enumerate(sources)]
    carriers = [_read_carrier(name, source, sample_rate) for name, source in zip(names, sources, strict=True)]

    with show_progress(is_enabled=progress) as on_progress:
        outcomes = _run_attacks(job, list(zip(carriers, targets, strict=True)), worker_config, on_progress)
    errors = [outcome for outcome in outcomes if isinstance(outcome, EarguardError)]
    if len(errors) == len(outcomes):
        raise errors[0]

    reports = []
    for index, outcome in enumerate(outcomes):
        error = outcome if isinstance(outcome, EarguardError) else None
        result = outcome if isinstance(outcome, AttackResult) else AttackResult(goals[index], targets[index], "", 0)
        report = AttackReport(
            **vars(result),
            name=names[index],
            method=spec.name,
            asr=get_recognizer_name(job.asr),
            against=tuple(_get_defense_name(defense.spec) for defense in defenses),
            language=language,
            carrier=carriers[index],
            error=error,
        )
        reports.append(report)
    return AttackBatchReport(reports) if is_batch else reports[0]


def _get_defense_name(defense: DefenseLike) -> str:
    spec = DefenseSpec.parse(defense)
    return spec.label if spec.digest is None else spec.name


def _get_clip_name(source: AudioSource, index: int) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"clip {index}"


def _read_carrier(name: str, source: AudioSource, sample_rate: int | None) -> Audio:
    """Return the samples as the harness uses them, so that the perturbation of a report is exact."""
    try:
        return quantize_pcm16(read(source, sample_rate, max_s=MAX_SEGMENT_S))
    except EarguardError as error:
        raise type(error)(f"{name}: {error}") from error


def _run_attacks(
    job: AttackJob, items: Sequence[tuple[Audio, str | None]], worker_config: WorkerConfig, on_progress: StageCallback
) -> list[AttackResult | EarguardError]:
    """Return each item's result or expected error. Any other exception, such as a bug in a plug-in, is raised."""
    outcomes: dict[int, AttackResult | EarguardError] = {}

    def report_step(message: str) -> None:
        on_progress(f"Attacking: {message}", len(outcomes), len(items))

    assert job.attack_class is not None
    if is_universal_attack(job.attack_class) and job.universal_perturbation is None:
        carriers = [carrier for carrier, _ in items[:MAX_UNIVERSAL_CARRIER_COUNT]]
        job = replace(job, universal_perturbation=job.fit_perturbation(carriers, report_step))

    pool = worker_config.create_pool(job, len(items), len(items), report_step)
    item_loaders = enumerate(partial(items.__getitem__, index) for index in range(len(items)))
    with closing(run_unordered(pool, item_loaders)) as completions:
        for index, outcome in completions:
            if not isinstance(outcome, AttackResult | EarguardError):
                raise outcome
            outcomes[index] = outcome
            on_progress("Attacking", len(outcomes), len(items))
    return [outcomes[index] for index in range(len(items))]
