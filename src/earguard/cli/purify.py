"""The `earguard purify` command."""

import hashlib
import mmap
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Exit, Option

from earguard.cli import options
from earguard.cli.batch import map_entries
from earguard.cli.inputs import get_output_filename, is_pipe, resolve_inputs, validate_unique_outputs
from earguard.cli.output import ProgressReporter, get_exit_status
from earguard.corpus.discovery import JOURNAL_DIRECTORY_NAME
from earguard.corpus.entry import Entry

if TYPE_CHECKING:
    from earguard.jobs.journal import Journal

_STAGING_DIRECTORY_NAME = "staging"
_MIN_CLIPS_PER_WORKER = 100


def purify_clips(
    inputs: options.Inputs,
    purifier: Annotated[str, Option("--with", help="A purifier from `earguard list`: NAME or NAME:OPTION=VALUE.")],
    output_directory: Annotated[Path, Option("--out", help="The directory for the purified clips.")],
    device: options.Device = None,
    worker_count: options.WorkerCount = None,
    seed: options.DefenseSeed = None,
    json_output: options.JsonOutput = False,
) -> None:
    """Suppress adversarial perturbations before recognition.

    Each clip is saved as OUT/<stem>.wav, and no existing file is replaced. Repeating the command resumes an
    interrupted run. The exit status is 0, or 2 on any error.
    """
    skipped_paths: list[str] = []
    entries = resolve_inputs(inputs, skipped_paths)
    validate_unique_outputs(entries, output_directory)

    from earguard.detectors.spec import DefenseSpec
    from earguard.guard.purification import PurifyJob
    from earguard.guard.rng import KeyedRngFactory
    from earguard.jobs.journal import Journal
    from earguard.jobs.pools import WorkerConfig

    with ProgressReporter("Purifying", len(entries), json_output=json_output) as reporter:
        job = PurifyJob(device, DefenseSpec.parse(purifier), KeyedRngFactory(seed))
        job.load()  # An invalid purifier must fail before the output directory is created.
        with Journal(output_directory) as journal, _create_staging_directory(output_directory) as staging_directory:
            requests = {
                entry: {"purifier": str(job.spec), "seed": seed, "input": _identify_input(entry)}
                for entry in entries
                if not entry.error
            }
            with map_entries(
                job,
                entries,
                WorkerConfig(worker_count),
                reporter,
                get_argument=lambda entry: staging_directory / get_output_filename(entry),
                min_clips_per_worker=_MIN_CLIPS_PER_WORKER,
                cached_results=_load_completed_durations(journal, entries, requests),
            ) as results:
                for entry, duration_s in results:
                    filename = get_output_filename(entry)
                    if (staging_directory / filename).exists():
                        _commit_output(journal, staging_directory / filename, requests[entry], duration_s)
                    output_path = output_directory / filename
                    record = {"path": entry.path, "duration": round(duration_s, 3), "out": str(output_path)}
                    reporter.print_result(record, "PURIFIED", "green", {"saved": str(output_path)})
    reporter.print_summary(skipped_paths)
    raise Exit(get_exit_status(has_errors=reporter.error_count > 0))


@contextmanager
def _create_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Provide an empty directory that discovery ignores. A killed run leaves its files there for the next to delete."""
    staging_directory = output_directory / JOURNAL_DIRECTORY_NAME / _STAGING_DIRECTORY_NAME
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir()
    try:
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _identify_input(entry: Entry) -> str:
    """Return the digest of a file. A pipe can be read only once, so it gets a value that matches no earlier run."""
    if not is_pipe(entry):
        with suppress(OSError), open(entry.path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return secrets.token_hex()


def _load_completed_durations(
    journal: Journal, entries: list[Entry], requests: dict[Entry, dict[str, Any]]
) -> dict[int, float]:
    """Return an earlier run's results by entry index. Raise `UsageError` if another file is at an output path."""
    durations_s = {}
    for index, entry in enumerate(entries):
        if entry in requests and (result := journal.load_result(get_output_filename(entry), requests[entry])):
            durations_s[index] = result["duration"]
    return durations_s


def _commit_output(journal: Journal, staged_path: Path, request: dict[str, Any], duration_s: float) -> None:
    # A memory map avoids allocating a long recording.
    with staged_path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        journal.save_result(staged_path.name, request, {"duration": duration_s}, cast(bytes, content))
    staged_path.unlink()
