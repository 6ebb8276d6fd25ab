"""The `earguard` command and its subcommands."""

import gc
import io
import signal
import sys
import threading
from importlib.metadata import version
from types import FrameType
from typing import Annotated, NoReturn

from typer import Exit, Option, Typer, echo

from earguard.cli.attack import attack_clips
from earguard.cli.bench import run_benchmarks
from earguard.cli.calibrate import calibrate_detector
from earguard.cli.check import check_clips
from earguard.cli.download import download_models
from earguard.cli.list_methods import list_methods
from earguard.cli.output import ExitStatus, describe_error, print_notice
from earguard.cli.purify import purify_clips
from earguard.cli.serve import ServeCommand, start_server
from earguard.cli.train import train_deepspeech, train_detector
from earguard.cli.train_gan import train_gan
from earguard.cli.train_verifier import train_verifier
from earguard.optional_dependencies import report_missing_pytorch

_GC_THRESHOLD = 100_000
_SIGNAL_EXIT_STATUS_OFFSET = 128
_SIGNAL_RETRY_DELAY_S = 0.01

train_app = Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Train a recognizer, a detector, a purifier or the verifier."
)
train_app.command("deepspeech")(train_deepspeech)
train_app.command("detector")(train_detector)
train_app.command("gan")(train_gan)
train_app.command("verifier")(train_verifier)

app = Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command("check")(check_clips)
app.command("calibrate")(calibrate_detector)
app.command("purify")(purify_clips)
app.command("download")(download_models)
app.command("serve", cls=ServeCommand)(start_server)
app.command("attack")(attack_clips)
app.command("bench")(run_benchmarks)
app.command("list")(list_methods)
app.add_typer(train_app, name="train")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        echo(f"earguard {version('earguard')}")
        raise Exit


@app.callback()
def _parse_global_options(
    show_version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Protect speech-to-text from adversarial audio."""


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    # PyTorch and Transformers allocate millions of long-lived objects, and collecting during their import would take
    # longer than checking a clip. `gc.freeze` would save a second at exit, but makes Triton print leak warnings.
    gc.set_threshold(_GC_THRESHOLD)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    sys.unraisablehook = _retry_discarded_signal
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with report_missing_pytorch():
            app()
    except Exception as error:
        # An uncaught exception would exit with status 1, which means that a clip was flagged.
        print_notice(f"earguard: {describe_error(error).message}")
        sys.exit(ExitStatus.ERROR.value)


def _exit_on_signal(signal_number: int, _frame: FrameType | None) -> NoReturn:
    """Unwind the stack as Ctrl-C does, so that temporary output files are removed."""
    sys.exit(_SIGNAL_EXIT_STATUS_OFFSET + signal_number)


def _retry_discarded_signal(unraisable: sys.UnraisableHookArgs) -> None:
    """Raise a signal again if its handler ran in a callback that discards exceptions, such as PyAV's file reads."""
    error = unraisable.exc_value
    if isinstance(error, KeyboardInterrupt):
        signal_number = signal.SIGINT
    elif isinstance(error, SystemExit) and error.code == _SIGNAL_EXIT_STATUS_OFFSET + signal.SIGTERM:
        signal_number = signal.SIGTERM
    else:
        sys.__unraisablehook__(unraisable)
        return
    threading.Timer(_SIGNAL_RETRY_DELAY_S, signal.raise_signal, [signal_number]).start()
