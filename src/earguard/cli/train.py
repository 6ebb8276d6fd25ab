"""The `earguard train deepspeech` and `earguard train detector` commands."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from earguard.calibration import DEFAULT_FALSE_POSITIVE_RATE
from earguard.cli import options
from earguard.cli.batch import read_entries
from earguard.cli.calibrate import run_calibration
from earguard.cli.inputs import get_local_source, resolve_inputs
from earguard.cli.output import ProgressReporter, get_exit_status, print_notice
from earguard.corpus.entry import Entry
from earguard.errors import UsageError
from earguard.recognizers import DEFAULT_ASR
from earguard.training import deepspeech

if TYPE_CHECKING:
    from torch import Tensor


def train_deepspeech(
    inputs: options.Inputs,
    output_directory: Annotated[
        Path, Option("--out", help="The directory for the weights, the checkpoint and the TensorBoard logs.")
    ],
    step_count: options.TrainingSteps = deepspeech.DEFAULT_STEP_COUNT,
    width: Annotated[
        int, Option("--width", min=1, max=4096, help="The hidden size of each layer. Mozilla's model uses 2048.")
    ] = deepspeech.DEFAULT_WIDTH,
    initial_weights: Annotated[
        str | None, Option("--start", help="Fine-tune these weights, `small` or a path. --width is then ignored.")
    ] = None,
    batch_size: Annotated[
        int, Option("--batch", min=1, help="The batch size in clips.")
    ] = deepspeech.DEFAULT_BATCH_SIZE,
    device: options.Device = None,
    seed: options.TrainingSeed = 0,
) -> None:
    """Train DeepSpeech on English clips with reference transcripts.

    The transcripts come from the `text` column of a manifest. Repeating the command resumes an interrupted run.
    """
    entries = resolve_inputs(inputs)

    from earguard.backends.pytorch.device import select_device
    from earguard.recognizers.deepspeech.recognizer import DeepSpeechRecognizer
    from earguard.training.deepspeech.trainer import LOSS_METRIC, DeepSpeechTrainer, TrainingExample
    from earguard.training.loop import run_training, validate_resumable

    torch_device = select_device(device)
    weights_path = output_directory / deepspeech.WEIGHTS_FILENAME
    validate_resumable(weights_path)
    initial_model = DeepSpeechRecognizer(initial_weights, device=device).model if initial_weights else None
    examples = read_entries(entries, lambda entry: TrainingExample.load(get_local_source(entry), entry.text))
    if not examples:
        raise UsageError(f"none of the {len(entries)} clips is readable and has a reference `text` to train on")
    trainer = DeepSpeechTrainer(
        examples,
        width=width,
        initial_model=initial_model,
        batch_size=batch_size,
        step_count=step_count,
        seed=seed,
        device=torch_device,
    )
    with ProgressReporter("Training", step_count) as reporter:
        for completed_count, metrics in run_training(trainer, output_directory, step_count=step_count, seed=seed):
            reporter.set_progress(completed_count, f"{metrics[LOSS_METRIC]:.2f} nats per character")
    trainer.export_model().save(weights_path)
    print_notice(f"Trained on {len(examples)} of {len(entries)} clips. Use it with: --asr deepspeech:{weights_path}")
    raise Exit(get_exit_status(has_errors=len(examples) < len(entries)))


def train_detector(
    method: Annotated[str, Option("--with", help="A trainable detector: NAME or NAME:OPTION=VALUE.")],
    benign_inputs: Annotated[list[str], Option("--benign", metavar="INPUT", help="Benign clips. May be repeated.")],
    attacked_inputs: Annotated[
        list[str],
        Option("--attacked", metavar="INPUT", help="Adversarial examples from `earguard attack`. May be repeated."),
    ],
    output_directory: Annotated[
        Path,
        Option("--out", help="The directory for the weights, the profile, the checkpoint and the TensorBoard logs."),
    ],
    asr: options.Asr = DEFAULT_ASR,
    false_positive_rate: options.FalsePositiveRate = DEFAULT_FALSE_POSITIVE_RATE,
    language: options.Language = None,
    device: options.Device = None,
    seed: options.TrainingSeed = 0,
) -> None:
    """Train a detector, and calibrate it on held-out benign clips.

    Repeating the command resumes an interrupted run.
    """
    benign_entries = resolve_inputs(benign_inputs)
    attacked_entries = resolve_inputs(attacked_inputs)

    from earguard.guard.job import CalibrationJob
    from earguard.training.detector_run import DetectorTrainingRun

    run = DetectorTrainingRun(
        method,
        benign_entries,
        output_directory,
        asr=asr,
        false_positive_rate=false_positive_rate,
        language=language,
        device=device,
        seed=seed,
    )

    def extract_features(entry: Entry) -> list[Tensor]:
        return run.extract_features(get_local_source(entry))

    benign_features = read_entries(run.training_items, extract_features, thread_count=1)
    attacked_features = read_entries(attacked_entries, extract_features, thread_count=1)
    completed_fractions = run.train(benign_features, attacked_features)
    with ProgressReporter("Training", 100) as reporter:
        for completed_fraction in completed_fractions:
            reporter.set_progress(math.floor(100 * completed_fraction))

    job = CalibrationJob(device, run.create_guard(), external_transcript=False)
    profile, calibration_error_count = run_calibration(job, run.holdout_items, false_positive_rate, worker_count=1)
    profile.save(run.profile_path)
    trained_count = len(benign_features) + len(attacked_features)
    read_error_count = len(run.training_items) + len(attacked_entries) - trained_count
    print_notice(f"Trained on {trained_count} clips. Use it with: --asr {asr} --detector {run.detector_name}")
    raise Exit(get_exit_status(has_errors=read_error_count + calibration_error_count > 0))
