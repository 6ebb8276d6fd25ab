"""Terminal output and exit statuses. Transcripts and file names are untrusted, so control characters are escaped."""

import json
import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from enum import IntEnum
from typing import Any, NamedTuple, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from typer import echo, style

from earguard.errors import EarguardError
from earguard.guard.result import SCHEMA_VERSION
from earguard.text.escape import escape_control_characters

_MAX_LISTED_SUFFIXES = 5


class ExitStatus(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    """`check` flagged a clip, or an attack of `attack` did not succeed."""
    ERROR = 2


class ErrorDescription(NamedTuple):
    code: str
    message: str


class ProgressReporter:
    """A context manager that prints results to standard output, and a progress bar to standard error if it is a TTY.

    Within the context, other writes to `sys.stdout` go to standard error, so that the prints of a library or plug-in
    cannot corrupt the results.

    Args:
        label: The text before the progress bar.
        total_count: The number of steps or clips.
        json_output: Print each result as one line of JSON.
        reserves_stdout: Print the results to standard error, because standard output receives `print_document`.
    """

    def __init__(
        self, label: str, total_count: int, *, json_output: bool = False, reserves_stdout: bool = False
    ) -> None:
        self.error_count = 0
        self._status_counts: Counter[str] = Counter()
        self._json_output = json_output
        self._document_stream = sys.stdout
        self._result_stream = sys.stderr if reserves_stdout else sys.stdout
        self._exit_stack = ExitStack()
        self._progress = Progress(
            TextColumn(label),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not sys.stderr.isatty(),
        )
        self._task_id = self._progress.add_task("", total=total_count)

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(redirect_stdout(sys.stderr))
        self._exit_stack.callback(self._hide_progress_bar)
        self._show_progress_bar()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    def set_description(self, description: str) -> None:
        """Show `description` after the progress bar."""
        self._progress.update(self._task_id, description=description)

    def advance_progress(self) -> None:
        self._progress.update(self._task_id, advance=1, description="")

    def set_progress(self, completed_count: int, description: str = "") -> None:
        self._progress.update(self._task_id, completed=completed_count, description=description)

    def set_stage_progress(self, stage: str, completed_count: int, total_count: int) -> None:
        """Show the progress of one stage of a job. Without a progress bar, print a notice when the stage starts."""
        self._progress.update(self._task_id, completed=completed_count, total=total_count, description=stage)
        if self._progress.disable and completed_count == 0:
            print_notice(f"{stage}: {total_count} pending")

    def print_result(self, record: Mapping[str, Any], status: str, color: str, details: Mapping[str, str]) -> None:
        """Print the result of one clip, and advance the progress bar.

        Args:
            record: The JSON output. Its "path" also starts the text output.
            status: The word after the path in the text output.
            color: The terminal color of `status`.
            details: The further lines of the text output, by label.
        """
        self._status_counts[status.lower()] += 1
        if self._json_output:
            text = json.dumps({"schema": SCHEMA_VERSION, **record}, allow_nan=False)
        else:
            text = _format_result(record["path"], style(status, color, bold=True), details)
        self._hide_progress_bar()
        echo(text, self._result_stream)
        self.advance_progress()
        self._show_progress_bar()

    def print_error(self, path: str, error: Exception) -> None:
        """Print `error` as the result of one clip, and count it."""
        self.error_count += 1
        code, message = describe_error(error)
        record = {"path": path, "error": {"code": code, "message": message}}
        self.print_result(record, "ERROR", "red", {"cause": message})

    def print_document(self, text: str) -> None:
        """Print multi-line `text` to standard output."""
        self._hide_progress_bar()
        echo("\n".join(map(escape_control_characters, text.split("\n"))), self._document_stream, nl=False)

    def print_summary(self, skipped_paths: Sequence[str]) -> None:
        """Print the number of clips by status to standard error, unless there was one clip and no skipped file."""
        clip_count = self._status_counts.total()
        if clip_count == 1 and not skipped_paths:
            return
        counts = ", ".join(f"{count} {status}" for status, count in self._status_counts.most_common())
        summary = f"{clip_count} {'clip' if clip_count == 1 else 'clips'}: {counts}."
        print_notice(f"{summary} {describe_skipped_files(skipped_paths)}" if skipped_paths else summary)

    def _show_progress_bar(self) -> None:
        if not self._progress.disable:
            self._progress.start()

    def _hide_progress_bar(self) -> None:
        if not self._progress.disable:
            self._progress.stop()


def get_exit_status(*, has_errors: bool, has_failures: bool = False) -> int:
    """Return the `ExitStatus` value of a batch. An error takes precedence over a failure."""
    if has_errors:
        return ExitStatus.ERROR.value
    return ExitStatus.FAILURE.value if has_failures else ExitStatus.SUCCESS.value


def describe_error(error: Exception) -> ErrorDescription:
    if isinstance(error, EarguardError):
        return ErrorDescription(error.code, str(error))
    if isinstance(error, OSError):
        return ErrorDescription("io", str(error))
    return ErrorDescription("internal", f"{type(error).__name__}: {error}")


def describe_skipped_files(paths: Sequence[str]) -> str:
    suffix_counts = Counter(os.path.splitext(path)[1].lower() or os.path.basename(path) for path in paths)
    suffixes = [f"{count} {suffix}" for suffix, count in suffix_counts.most_common(_MAX_LISTED_SUFFIXES)]
    if len(suffix_counts) > _MAX_LISTED_SUFFIXES:
        suffixes.append("...")
    return f"Skipped {len(paths)} non-audio {'file' if len(paths) == 1 else 'files'}: {', '.join(suffixes)}."


def print_notice(text: str) -> None:
    """Print one line to standard error."""
    echo(escape_control_characters(text), err=True)


def _format_result(path: str, styled_status: str, details: Mapping[str, str]) -> str:
    lines = [f"{escape_control_characters(path)}  {styled_status}"]
    for label, text in details.items():
        lines.append(f"  {label:<6} {escape_control_characters(text)}".rstrip())
    return "\n".join(lines)
