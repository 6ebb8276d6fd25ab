"""The run time of each command and its Python equivalent, on a small and a large input: the table of commands.toml."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.data import DEFENDER_SEED, MODELS, build_recording, load_clips
from benchmarks.experiments.measurement import forward_options, run_command, run_server, time_call
from earguard import Guard, calibrate, purify
from earguard.attacks import ATTACKS
from earguard.attacks.base import Budget
from earguard.attacks.harness import run_attack
from earguard.audio.wav import encode_wav
from earguard.audio.windows import read
from earguard.bench.clips import Clip
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.recognizers.loading import load_recognizer

_FAST_ASR = MODELS["deepspeech-small"]
_PURIFIER = "rsd-gan"
_ATTACK_TARGET = "open the door"
_ATTACK_SNR_DB = 15
_CALIBRATION_RATE = 0.05
_TRAINED_DETECTOR_RATE = 0.1
_CLIPS_PER_TRAINING_STEP = 8

_LONG_RECORDING_MINUTES = 5
_LONG_RECORDING_CLIP_COUNT = 90
_ATTACK_CLIP_COUNTS = (2, 20)
_CALIBRATION_CLIP_COUNTS = (40, 400)
_TRAINING_CLIP_COUNTS = (40, 400)
_BENCH_CLIP_COUNTS = (8, 80)


@dataclass(frozen=True)
class _TimingCase:
    command: str
    """The subcommand, which is also the row label."""
    input_description: str
    arguments: Sequence[object] = ()
    python_call: Callable[[], object] | None = None


class _CaseFactory:
    """Writes the input files of the timing cases, and holds the loaded models of their Python calls."""

    def __init__(self, context: RunContext, directory: Path) -> None:
        self._context = context
        self._output_paths = (directory / f"out-{index}" for index in count())
        self._clips = load_clips("test", "read")[::-1]
        self._recognizer = load_recognizer(_FAST_ASR, device=context.device)
        self._pool_options = forward_options(context, "--device", "--jobs", "--ray")
        self._local_pool_options = forward_options(context, "--device", "--jobs")
        self._device_options = forward_options(context, "--device")

    def iter_cases(self) -> Iterator[_TimingCase]:
        yield _TimingCase("--help", "")
        yield _TimingCase("list", "")
        yield from self._iter_single_file_cases()
        yield from map(self._create_attack_case, _ATTACK_CLIP_COUNTS)
        yield from map(self._create_calibration_case, _CALIBRATION_CLIP_COUNTS)
        for clip_count in _TRAINING_CLIP_COUNTS:
            yield from self._iter_training_cases(clip_count)
        yield from map(self._create_bench_case, _BENCH_CLIP_COUNTS)

    def _iter_single_file_cases(self) -> Iterator[_TimingCase]:
        short_clip, warmup_clip = self._clips[:2]
        long_path = next(self._output_paths).with_suffix(".wav")
        long_recording = build_recording(self._clips[:_LONG_RECORDING_CLIP_COUNT], 60 * _LONG_RECORDING_MINUTES)
        long_path.write_bytes(encode_wav(long_recording))

        guard = Guard(device=self._context.device, seed=DEFENDER_SEED)
        purify_file = partial(purify, method=_PURIFIER, device=self._context.device)
        guard.check(warmup_clip.entry.path)
        purify_file(short_clip.entry.path)

        paths = {
            f"{short_clip.duration_s:.0f} s": Path(short_clip.entry.path),
            f"{_LONG_RECORDING_MINUTES} minutes": long_path,
        }
        for description, path in paths.items():
            yield _TimingCase("check", description, [path, *self._pool_options], partial(guard.check, path))
            arguments = [path, "--with", _PURIFIER, *self._create_output_option(), *self._local_pool_options]
            yield _TimingCase("purify", description, arguments, partial(purify_file, path))

    def _create_attack_case(self, clip_count: int) -> _TimingCase:
        clips = self._clips[:clip_count]

        def attack_clips() -> None:
            for clip in clips:
                attack = ATTACKS.load("cw")(self._recognizer, Budget(_ATTACK_SNR_DB))
                rng = np.random.default_rng(0)
                run_attack(attack, self._recognizer, read(clip.entry.path), target=_ATTACK_TARGET, rng=rng)

        arguments: list[object] = [self._write_manifest(clips), "--with", "cw", "--asr", _FAST_ASR]
        arguments += ["--target", _ATTACK_TARGET, "--snr", _ATTACK_SNR_DB]
        arguments += [*self._create_output_option(), *self._pool_options]
        return _TimingCase("attack", f"{clip_count} clips", arguments, attack_clips)

    def _create_calibration_case(self, clip_count: int) -> _TimingCase:
        clips = self._clips[:clip_count]
        guard = Guard(self._recognizer, detector="window", device=self._context.device)
        python_call = partial(calibrate, guard, [clip.entry.path for clip in clips], rate=_CALIBRATION_RATE)
        arguments: list[object] = [self._write_manifest(clips), "--asr", _FAST_ASR, "--detector", "window"]
        arguments += ["--rate", _CALIBRATION_RATE, *self._create_output_option(), *self._local_pool_options]
        return _TimingCase("calibrate", f"{clip_count} clips", arguments, python_call)

    def _iter_training_cases(self, clip_count: int) -> Iterator[_TimingCase]:
        manifest = self._write_manifest(self._clips[:clip_count])
        step_count = clip_count // _CLIPS_PER_TRAINING_STEP
        for command in ("train gan", "train deepspeech"):
            arguments = [manifest, "--steps", step_count, *self._create_output_option(), *self._device_options]
            yield _TimingCase(command, f"{clip_count} clips, {step_count} steps", arguments)

        # Only the time matters, so clips of another condition stand in for attacked ones.
        attacked_count = clip_count // 2
        attacked_manifest = self._write_manifest(load_clips("test", "crowd")[:attacked_count])
        arguments = ["--with", "logit-linear", "--asr", _FAST_ASR, "--rate", _TRAINED_DETECTOR_RATE]
        arguments += ["--benign", manifest, "--attacked", attacked_manifest]
        arguments += [*self._create_output_option(), *self._device_options]
        yield _TimingCase("train detector", f"{clip_count + attacked_count} clips", arguments)

    def _create_bench_case(self, clip_count: int) -> _TimingCase:
        manifest = self._write_manifest(self._clips[:clip_count])
        config_path = next(self._output_paths).with_suffix(".toml")
        config_path.write_text(
            f'recognizers.small.asr = "{_FAST_ASR}"\n'
            f"clips.test.read = {json.dumps(str(manifest))}\n"
            'defences.window.profile = "shipped"\n'
        )
        # The cache must be empty, or the command would have nothing to compute.
        empty_cache = next(self._output_paths)
        arguments = [config_path, *self._create_output_option(), "--cache", empty_cache, *self._pool_options]
        return _TimingCase("bench", f"{clip_count} clips", arguments)

    def _create_output_option(self) -> list[object]:
        return ["--out", next(self._output_paths)]

    def _write_manifest(self, clips: Sequence[Clip]) -> Path:
        path = next(self._output_paths).with_suffix(".jsonl")
        path.write_text("\n".join(json.dumps({"path": clip.entry.path, "text": clip.entry.text}) for clip in clips))
        return path


def time_commands(context: RunContext) -> TableRows:
    """Yield the time of each command from process start, and of its Python call with the models already loaded."""
    yield "Command", "Input", "Command, s", "Python, s"
    with tempfile.TemporaryDirectory() as directory:
        for case in _CaseFactory(context, Path(directory)).iter_cases():
            command = run_command(*case.command.split(), *case.arguments)
            command.validate_exit_status()
            python_s = None
            if case.python_call is not None:
                _, elapsed_s = time_call(case.python_call)
                python_s = round(elapsed_s, 2)
            yield case.command, case.input_description, round(command.elapsed_s, 1), python_s
    start_time = time.perf_counter()
    with run_server(*forward_options(context, "--device")):
        startup_s = time.perf_counter() - start_time
    yield "serve", "until it listens", round(startup_s, 1), None
