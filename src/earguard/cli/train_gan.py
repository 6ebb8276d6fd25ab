"""The `earguard train gan` command."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from earguard.cli import options
from earguard.cli.batch import read_entries
from earguard.cli.inputs import get_local_source, read_impulse_responses, resolve_inputs
from earguard.cli.output import ProgressReporter, get_exit_status, print_notice
from earguard.errors import UsageError
from earguard.purifiers.gan import GAN_CONFIGS
from earguard.training import gan

_REGULARIZER_ABLATION = "regulariser"
_IMPULSE_RESPONSE_ABLATION = "rooms"
_GAN_ABLATIONS = (_REGULARIZER_ABLATION, _IMPULSE_RESPONSE_ABLATION)


def train_gan(
    inputs: options.Inputs,
    output_directory: Annotated[
        Path,
        Option("--out", help="The directory for the weights, measures.json, the checkpoint and the TensorBoard logs."),
    ],
    method: Annotated[str, Option("--with", help=f"The GAN variant: {', '.join(GAN_CONFIGS)}.")] = "rsd-gan",
    step_count: options.TrainingSteps = gan.DEFAULT_STEP_COUNT,
    batch_size: Annotated[
        int, Option("--batch", min=1, help="The batch size, in spectrogram patches of 0.5 s.")
    ] = gan.DEFAULT_BATCH_SIZE,
    is_paper_loss: Annotated[
        bool, Option("--paper", help="Train on the adversarial loss alone, as the paper does.")
    ] = False,
    impulse_response_path: options.ImpulseResponsePath = None,
    ablation: Annotated[
        str | None, Option("--without", help=f"Ablate a component of rsd-gan: {' or '.join(_GAN_ABLATIONS)}.")
    ] = None,
    initial_weights: Annotated[
        str | None, Option("--start", help="Fine-tune these weights: `builtin`, or the --out of another run.")
    ] = None,
    recognizer_names: Annotated[
        list[str] | None,
        Option("--asr", help="Also train on attacks through this frozen white-box recognizer. May be repeated."),
    ] = None,
    attack_step_count: Annotated[
        int, Option("--attack-steps", min=0, help="The PGD steps of each attack through --asr.")
    ] = gan.DEFAULT_ATTACK_STEP_COUNT,
    device: options.Device = None,
    seed: options.TrainingSeed = 0,
) -> None:
    """Train a GAN purifier on benign speech.

    It requires neither transcripts nor stored attacks. Repeating the command resumes an interrupted run.
    """
    _validate_gan_options(method, ablation, impulse_response_path)
    if is_paper_loss and (initial_weights or recognizer_names):
        raise UsageError("--paper cannot be combined with --start or --asr")
    entries = resolve_inputs(inputs)

    from earguard.audio.wav import to_pcm16
    from earguard.audio.windows import read
    from earguard.backends.pytorch.device import select_device
    from earguard.purifiers.gan import WEIGHTS_FILENAME
    from earguard.purifiers.gan.purifier import BUILTIN_WEIGHTS_DIRECTORY
    from earguard.recognizers.loading import load_recognizer
    from earguard.training.gan import trainer as gan_trainer
    from earguard.training.loop import validate_resumable

    torch_device = select_device(device)
    initial_weights_directory = Path(initial_weights) if initial_weights else None
    if initial_weights == gan.BUILTIN_WEIGHTS_NAME:
        initial_weights_directory = BUILTIN_WEIGHTS_DIRECTORY / method
    config = gan_trainer.GanTrainingConfig(
        batch_size,
        step_count,
        seed,
        is_paper_loss=is_paper_loss,
        uses_regularizer=ablation != _REGULARIZER_ABLATION,
        uses_impulse_responses=ablation != _IMPULSE_RESPONSE_ABLATION,
        initial_weights_directory=initial_weights_directory,
        recognizers=[load_recognizer(name, device=device) for name in recognizer_names or []],
        attack_step_count=attack_step_count,
    )
    validate_resumable(output_directory / WEIGHTS_FILENAME)
    impulse_responses = read_impulse_responses(impulse_response_path)
    clips = read_entries(entries, lambda entry: to_pcm16(read(get_local_source(entry))))
    trainer = gan_trainer.GanTrainer(method, clips, config, impulse_responses, torch_device)
    with ProgressReporter("Training", step_count) as reporter:
        for completed_count, metrics in gan_trainer.train_gan(trainer, output_directory):
            reporter.set_progress(completed_count, f"error {metrics['error']:.4f}, {metrics['modes']:.0f} modes")
    print_notice(f"Trained on {len(clips)} of {len(entries)} clips. Use it with: --with {method}:{output_directory}")
    raise Exit(get_exit_status(has_errors=len(clips) < len(entries)))


def _validate_gan_options(method: str, ablation: str | None, impulse_response_path: Path | None) -> None:
    if method not in GAN_CONFIGS:
        raise UsageError(f"--with {method!r} is not a GAN variant; choose from {', '.join(GAN_CONFIGS)}")
    if ablation not in (None, *_GAN_ABLATIONS):
        raise UsageError(f"--without {ablation!r} is invalid; choose from {', '.join(_GAN_ABLATIONS)}")
    if (ablation or impulse_response_path) and not GAN_CONFIGS[method].uses_regularizer:
        raise UsageError(f"only rsd-gan supports --rooms and --without; got --with {method}")
