"""Training statistics, intelligibility and speed of the GAN purifiers: the custom tables of gan-*.toml."""

import json
import tempfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.data import DEFENDER_SEED, RUNS_DIRECTORY, build_recording, load_clips
from benchmarks.experiments.measurement import forward_options, run_command
from earguard import purify
from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.wav import to_pcm16, write_wav
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.dsp.quality_metrics import compute_stoi
from earguard.purifiers.gan import GAN_CONFIGS, WEIGHTS_FILENAME
from earguard.purifiers.gan.model import Gan
from earguard.purifiers.gan.patches import add_floor_power, compute_squared_errors
from earguard.training.gan import DEFAULT_BATCH_SIZE
from earguard.training.gan.patch_sampler import PatchSampler
from earguard.training.gan.trainer import GanTrainer, GanTrainingConfig

_DEFAULT_GAN = "rsd-gan"
_STATISTIC_KEYS = ("steps", "collapsed", "modes", "gradient_computations")
_TEST_PATCH_COUNT = 512
_SYNTHESIS_BATCH_SIZE = 16

_RECORDING_SAMPLES = 300 * SAMPLE_RATE
_PAUSE_SAMPLES = SAMPLE_RATE // 2

_SPEED_CLIP_COUNT = 20
_TIMED_STEP_COUNT = 15
_SCHEDULE_STEP_COUNT = 100
_TIMED_MINUTES = (1, 5, 50)


def summarize_training_runs() -> TableRows:
    """Yield the statistics of each run of train_gans.sh.

    The last column is the reconstruction error on test speakers, as a fraction of the error of the perturbed input.
    """
    sampler = PatchSampler([to_pcm16(clip.read_audio()) for clip in load_clips("test", "read")[::4]])
    clean, perturbed = sampler.sample_batch(_TEST_PATCH_COUNT, np.random.default_rng(0))
    yield "Run", "Steps", "Collapsed", "Modes", "Gradient computations", "Final error"
    for statistics_path in sorted((RUNS_DIRECTORY / "gans").glob("*/measures.json")):
        statistics = json.loads(statistics_path.read_text())
        directory = statistics_path.parent
        relative_error = None
        if (directory / WEIGHTS_FILENAME).exists():
            denoised = _denoise_patches(directory, perturbed)
            relative_error = round(_compute_error(denoised, clean) / _compute_error(perturbed, clean), 3)
        yield directory.name, *(str(statistics[key]) for key in _STATISTIC_KEYS), relative_error


def measure_long_recording_stoi(context: RunContext) -> TableRows:
    """Yield the mean STOI of the same clips, purified separately and as parts of one five-minute recording.

    The recording alternates between read and crowd speakers, each at the original level.
    """
    parts: list[Audio] = []
    clip_pairs = zip(load_clips("test", "read")[::10], load_clips("test", "crowd")[::5], strict=False)
    while sum(len(part) + _PAUSE_SAMPLES for part in parts) < _RECORDING_SAMPLES:
        parts += [clip.read_audio() for clip in next(clip_pairs)]
    padded_parts = [np.pad(part, (0, _PAUSE_SAMPLES)) for part in parts]
    recording = np.concatenate(padded_parts)
    offsets = np.cumsum([0, *map(len, padded_parts[:-1])])

    yield "Purifier", "Clips", "Seconds", "STOI, each alone", "STOI, in the recording"
    for method in (_DEFAULT_GAN, "noise:snr_db=20"):
        purify_audio = partial(
            purify, method=method, sample_rate=SAMPLE_RATE, seed=DEFENDER_SEED, device=context.device
        )
        purified = purify_audio(recording)
        excerpts = [purified[offset : offset + len(part)] for part, offset in zip(parts, offsets, strict=True)]
        separate_stoi = _format_mean_stoi(parts, map(purify_audio, parts))
        yield method, len(parts), len(recording) // SAMPLE_RATE, separate_stoi, _format_mean_stoi(parts, excerpts)


def time_training_steps(context: RunContext) -> TableRows:
    """Yield the median time of a training step for each GAN, on the CPU unless --device is given."""
    clips = [to_pcm16(clip.read_audio()) for clip in load_clips("test", "read")[:_SPEED_CLIP_COUNT]]
    rng = np.random.default_rng(0)

    def time_step(name: str, *, uses_regularizer: bool) -> str:
        config = GanTrainingConfig(DEFAULT_BATCH_SIZE, _SCHEDULE_STEP_COUNT, seed=0, uses_regularizer=uses_regularizer)
        trainer = GanTrainer(name, clips, config, [], torch.device(context.device or "cpu"))
        end_times = []
        for step_index in range(_TIMED_STEP_COUNT):
            trainer.step(step_index, rng)
            end_times.append(time.perf_counter())
        return f"{np.median(np.diff(end_times)):.3f}"

    yield "GAN", "Seconds a batch"
    for name in GAN_CONFIGS:
        yield name, time_step(name, uses_regularizer=True)
    yield f"{_DEFAULT_GAN}, no regulariser", time_step(_DEFAULT_GAN, uses_regularizer=False)


def time_purification(context: RunContext) -> TableRows:
    """Yield the speed and the peak memory of `earguard purify --with rsd-gan`, including its startup."""
    one_minute = build_recording(load_clips("test", "read")[:_SPEED_CLIP_COUNT], duration_s=60)
    yield "Minutes", "Times real time", "Peak, GB"
    with tempfile.TemporaryDirectory() as directory:
        options = ["--with", _DEFAULT_GAN, "--out", Path(directory, "out"), *forward_options(context, "--device")]
        for minutes in _TIMED_MINUTES:
            path = Path(directory, f"{minutes}.wav")
            with path.open("wb") as file:
                write_wav(file, [one_minute] * minutes)
            command = run_command("purify", path, *options)
            command.validate_exit_status([0])
            yield minutes, round(60 * minutes / command.elapsed_s), round(command.peak_memory_gb, 2)


def _denoise_patches(weights_directory: Path, patches: Tensor) -> Tensor:
    # The ablation runs are named after what they omit, and all train the default GAN.
    name = weights_directory.name if weights_directory.name in GAN_CONFIGS else _DEFAULT_GAN
    gan = Gan.load(weights_directory, name)
    batches = patches.split(_SYNTHESIS_BATCH_SIZE)
    return torch.cat([gan.synthesize(batch, np.random.default_rng(0))[-1] for batch in batches])


def _compute_error(patches: Tensor, clean_patches: Tensor) -> float:
    return float(compute_squared_errors(add_floor_power(patches), add_floor_power(clean_patches)).mean())


def _format_mean_stoi(clean_clips: Iterable[Audio], purified_clips: Iterable[Audio]) -> str:
    values = map(compute_stoi, clean_clips, purified_clips, strict=True)
    return f"{np.mean([value for value in values if value is not None]):.3f}"
