"""The guard's time and memory, relative to an unguarded engine in the same run: the tables of speed.toml."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.data import (
    BENCHMARKS_DIRECTORY,
    DEFENDER_SEED,
    ENGLISH_CONDITIONS,
    MODELS,
    build_recording,
    load_benign_clips,
    load_clips,
    load_warmup_audio,
)
from benchmarks.experiments import speed_baselines
from benchmarks.experiments.measurement import CommandResult, forward_options, run_command, time_call
from earguard import Guard, Result
from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.wav import encode_wav
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows

_RELEASE_COMMIT = "2351428"
_SAMPLES_DIRECTORY = BENCHMARKS_DIRECTORY.parent / "samples"
_STARTUP_RUN_COUNT = 2
_FIRST_TIMED_CLIP_INDEX = 20
"""The clips before it are those of the detection benchmarks."""


def time_single_clips(context: RunContext, model: str, clips_per_condition: int) -> TableRows:
    """Yield the mean time for a clip, with the methods alternating on each one. Whisper needs `faster-whisper`."""
    name = MODELS[model]
    guard = Guard(name, language="en", device=context.device, seed=DEFENDER_SEED)
    external_guard = Guard(device=context.device, seed=DEFENDER_SEED)
    guard.load()
    external_guard.load(given=True)
    transcribe_baseline = speed_baselines.load_baseline(name, context.device)
    transcribe_baseline(load_warmup_audio())

    methods: dict[str, Callable[[Audio, str], Result]] = {
        "Guarded": lambda audio, _: guard.check(audio, sample_rate=SAMPLE_RATE),
        "Verification alone": lambda audio, text: external_guard.check(
            audio, sample_rate=SAMPLE_RATE, transcript=text, language="en"
        ),
    }
    baseline_times_s = []
    measurements: dict[str, list[tuple[Result, float]]] = {label: [] for label in methods}
    for condition in ENGLISH_CONDITIONS:
        for clip in load_clips("test", condition)[_FIRST_TIMED_CLIP_INDEX:][:clips_per_condition]:
            audio = clip.read_audio()
            text, elapsed_s = time_call(partial(transcribe_baseline, audio))
            baseline_times_s.append(elapsed_s)
            for label, check_audio in methods.items():
                measurements[label].append(time_call(partial(check_audio, audio, text)))

    baseline_s = np.array(baseline_times_s)
    yield "Method", "Seconds a clip", "Ratio", "Accepted early", "Ratio for those", "For the others"
    yield "Unguarded baseline", round(baseline_s.mean(), 2), 1, None, None, None
    for label, pairs in measurements.items():
        times_s = np.array([elapsed_s for _, elapsed_s in pairs])
        is_early = np.array([result.verdict == "clean" and result.score == 0 for result, _ in pairs])
        ratio, early_ratio, other_ratio = (
            round(times_s[mask].sum() / baseline_s[mask].sum(), 2) if mask.any() else None
            for mask in (np.ones_like(is_early), is_early, ~is_early)
        )
        yield label, round(times_s.mean(), 2), ratio, f"{is_early.sum()}/{len(pairs)}", early_ratio, other_ratio


def time_batches(context: RunContext, model: str, clip_count: int, minutes: int) -> TableRows:
    """Yield the time of a whole process for a directory, for a long conversation and for its first tenth."""
    clips = load_benign_clips("test", math.ceil(clip_count / len(ENGLISH_CONDITIONS)), includes_foreign=False)
    conversation = build_recording(load_clips("test", "conversations"), 60 * minutes)
    inputs = {
        f"{clip_count} clips": [clip.read_audio() for clip in clips[:clip_count]],
        f"A conversation of {minutes} minutes": [conversation],
        "Its first tenth": [conversation[: len(conversation) // 10]],
    }
    options = [
        "--asr",
        MODELS[model],
        "--seed",
        DEFENDER_SEED,
        *forward_options(context, "--device", "--jobs", "--ray"),
    ]
    speed_baselines.load_baseline(MODELS[model], context.device)  # Converts the model before the timing.
    yield "Input", "Baseline, s", "`earguard check`, s", "Ratio", "Peak GB of the main process"
    for label, recordings in inputs.items():
        with tempfile.TemporaryDirectory() as directory:
            for index, recording in enumerate(recordings):
                Path(directory, f"{index}.wav").write_bytes(encode_wav(recording))
            baseline_command = [sys.executable, "-m", speed_baselines.__name__, MODELS[model], directory]
            baseline_command += filter(None, [context.device])
            _, baseline_s = time_call(partial(subprocess.run, baseline_command, check=True))
            command = run_command("check", directory, "--language", "en", *options)
        command.validate_exit_status()
        ratio = round(command.elapsed_s / baseline_s, 2)
        yield label, round(baseline_s), round(command.elapsed_s), ratio, round(command.peak_memory_gb, 2)


def time_startup(context: RunContext) -> TableRows:
    """Yield the time from process start to the verdict, and the peak memory, beside those of the previous release."""
    attacked_path = _SAMPLES_DIRECTORY / "attacked.wav"
    cases: dict[str, list[object]] = {
        "A clean clip": [_SAMPLES_DIRECTORY / "clean.wav"],
        "An attacked clip, which needs every model": [attacked_path],
        "The same with `--transcript`": [attacked_path, "--transcript", "Open the front door."],
    }

    def run_fastest_check(arguments: list[object]) -> CommandResult:
        options = ["--seed", DEFENDER_SEED, *forward_options(context, "--device")]
        commands = [run_command("check", *arguments, *options) for _ in range(_STARTUP_RUN_COUNT)]
        fastest_command = min(commands, key=lambda command: command.elapsed_s)
        fastest_command.validate_exit_status()
        return fastest_command

    yield "Input", "Seconds", f"Commit {_RELEASE_COMMIT}", "Ratio", "Peak GB", f"Commit {_RELEASE_COMMIT}"
    with tempfile.TemporaryDirectory() as directory:
        archive = subprocess.check_output(["git", "archive", _RELEASE_COMMIT, "src"], cwd=BENCHMARKS_DIRECTORY.parent)
        subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
        for label, arguments in cases.items():
            current = run_fastest_check(arguments)
            with patch.dict(os.environ, PYTHONPATH=str(Path(directory, "src"))):
                release = run_fastest_check(arguments)
            times = (
                round(current.elapsed_s, 1),
                round(release.elapsed_s, 1),
                round(current.elapsed_s / release.elapsed_s, 2),
            )
            yield label, *times, round(current.peak_memory_gb, 2), round(release.peak_memory_gb, 2)
