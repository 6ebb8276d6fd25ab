"""The `earguard train verifier` command."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from earguard.cli import options
from earguard.cli.batch import read_entries
from earguard.cli.inputs import get_local_source, resolve_inputs
from earguard.cli.output import ProgressReporter, get_exit_status, print_notice
from earguard.corpus.entry import Entry
from earguard.errors import AudioError, UsageError
from earguard.text.languages import normalize_language_code
from earguard.training import verifier as defaults
from earguard.verifier import DEFAULT_WEIGHTS_PATH, WEIGHTS_FILENAME

if TYPE_CHECKING:
    from earguard.training.cropping import PcmClip

_AUTOMATIC_LANGUAGE = "auto"


def train_verifier(
    inputs: options.Inputs,
    output_directory: Annotated[
        Path, Option("--out", help="The directory for the weights, the checkpoint and the TensorBoard logs.")
    ],
    initial_weights_path: Annotated[
        Path | None,
        Option("--start", help="A weights file, or the --out of another run. The default is the shipped weights."),
    ] = None,
    step_count: options.TrainingSteps = defaults.DEFAULT_STEP_COUNT,
    batch_duration_s: Annotated[
        int, Option("--batch", min=2, help="The batch size in seconds of audio.")
    ] = defaults.DEFAULT_BATCH_DURATION_S,
    attack_step_count: Annotated[
        int, Option("--attack-steps", min=0, help="The PGD steps before each update. They accumulate over 4 updates.")
    ] = defaults.DEFAULT_ATTACK_STEP_COUNT,
    learning_rate: Annotated[
        float, Option("--learning-rate", help="The peak learning rate.")
    ] = defaults.DEFAULT_LEARNING_RATE,
    trained_layer_count: Annotated[
        int | None,
        Option("--layers", min=0, help="Update only the convolutions and this many first layers. The default is all."),
    ] = None,
    language_names: Annotated[
        list[str] | None,
        Option("--language", help="The language: once for all inputs, or once for each. The default is auto."),
    ] = None,
    sampling_weights: Annotated[
        list[float] | None,
        Option("--weight", help="The sampling weight: once for all inputs, or once for each. The default is duration."),
    ] = None,
    noise_inputs: Annotated[
        list[str] | None,
        Option("--noise", metavar="INPUT", help="Recordings without speech, for augmentation. May be repeated."),
    ] = None,
    quantize: Annotated[bool, Option("--int8", help="Save the weights as int8 (20 MB) instead of float16.")] = False,
    device: options.Device = None,
    seed: options.TrainingSeed = 0,
) -> None:
    """Adversarially train the verifier's encoder on benign speech.

    It requires no transcripts, because whisper-base labels the audio. Repeating the command resumes an interrupted
    run.
    """
    _validate_positive("--learning-rate", [learning_rate])
    _validate_positive("--weight", sampling_weights or [])
    weights = _broadcast_option("--weight", sampling_weights, len(inputs))
    languages = [_parse_language(name) for name in _broadcast_option("--language", language_names, len(inputs))]
    entries_by_input = [resolve_inputs([speech_input]) for speech_input in inputs]
    noise_entries = resolve_inputs(noise_inputs) if noise_inputs else []

    from earguard.backends.pytorch.device import select_device
    from earguard.training.loop import run_training, validate_resumable
    from earguard.training.verifier.sampling import SpeechSource
    from earguard.training.verifier.trainer import (
        LOSS_METRIC,
        VerifierTrainer,
        VerifierTrainingConfig,
        select_training_dtype,
    )
    from earguard.verifier.model import BaseWhisper
    from earguard.verifier.weights import load_weights, save_weights

    torch_device = select_device(device)
    weights_path = output_directory / WEIGHTS_FILENAME
    validate_resumable(weights_path)
    initial_weights = load_weights(initial_weights_path or DEFAULT_WEIGHTS_PATH)
    sources = []
    for speech_input, entries, weight, language in zip(inputs, entries_by_input, weights, languages, strict=True):
        clips = read_entries(entries, _read_clip)
        if not clips:
            raise UsageError(f"none of the {len(entries)} clips in {speech_input} is readable")
        sources.append(SpeechSource(clips, weight or sum(map(len, clips)), language))
    noise_clips = read_entries(noise_entries, _read_clip) if noise_entries else []

    teacher = BaseWhisper.load(torch_device, select_training_dtype(torch_device))
    config = VerifierTrainingConfig(
        step_count, seed, batch_duration_s, attack_step_count, learning_rate, trained_layer_count
    )
    trainer = VerifierTrainer(teacher, initial_weights, sources, noise_clips, config)
    with ProgressReporter("Training", step_count) as reporter:
        for completed_count, metrics in run_training(trainer, output_directory, step_count=step_count, seed=seed):
            reporter.set_progress(completed_count, f"loss {metrics[LOSS_METRIC]:.3f}")
    save_weights(weights_path, trainer.export_weights(), quantize=quantize)

    clip_count = sum(len(source.clips) for source in sources)
    entry_count = sum(map(len, entries_by_input))
    print_notice(f"Trained on {clip_count} of {entry_count} clips. The weights are in {weights_path}")
    raise Exit(get_exit_status(has_errors=clip_count < entry_count or len(noise_clips) < len(noise_entries)))


def _validate_positive(flag: str, values: list[float]) -> None:
    for value in values:
        if not 0 < value < math.inf:
            raise UsageError(f"{flag} must be positive and finite; got {value}")


def _broadcast_option[Value](flag: str, values: list[Value] | None, input_count: int) -> list[Value | None]:
    """Return one value for each input, or None for each if the option is absent."""
    if not values:
        return [None] * input_count
    if len(values) == 1:
        return [values[0]] * input_count
    if len(values) != input_count:
        raise UsageError(f"pass {flag} once, or once for each of the {input_count} inputs; got {len(values)} values")
    return [*values]


def _parse_language(name: str | None) -> str | None:
    return None if name is None or name == _AUTOMATIC_LANGUAGE else normalize_language_code(name)


def _read_clip(entry: Entry) -> PcmClip:
    from earguard.audio import MIN_SAMPLES
    from earguard.audio.wav import to_pcm16
    from earguard.audio.windows import read

    samples = read(get_local_source(entry))
    if len(samples) < MIN_SAMPLES:
        raise AudioError(f"the clip has {len(samples)} samples; training requires at least {MIN_SAMPLES}")
    return to_pcm16(samples)
