"""Resolution of command-line inputs to entries, audio sources and output file names."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING

from typer import Context

from earguard.cli.output import describe_skipped_files, print_notice
from earguard.corpus.discovery import find_clips
from earguard.corpus.entry import STDIN, Entry
from earguard.errors import LimitError, NotFoundError, UsageError

if TYPE_CHECKING:
    from earguard.audio import Audio

_MAX_BUFFERED_BYTES = 10**9


class SourceProvider:
    """Selects how the audio of an entry reaches the process that decodes it: as a path, a stream or bytes.

    Args:
        cache_pipes: Keep the content of each pipe in memory, so that its source can be requested more than once.
    """

    def __init__(self, *, cache_pipes: bool = False) -> None:
        self._cache_pipes = cache_pipes
        self._pipe_contents: dict[Entry, bytes] = {}

    def get_source(
        self, entry: Entry, *, other_process: bool = False, other_machine: bool = False
    ) -> str | bytes | IO[bytes]:
        """Return the source of `entry`, or raise its error.

        Args:
            entry: The clip to decode.
            other_process: The decoder is a worker process, which cannot read the pipes of this process.
            other_machine: The decoder is a cluster node, which cannot open the files of this machine either.
        """
        if self._cache_pipes and is_pipe(entry):
            if entry not in self._pipe_contents:
                self._pipe_contents[entry] = _read_content(entry)
            return self._pipe_contents[entry]
        if other_machine or (other_process and is_pipe(entry)):
            return _read_content(entry)
        return get_local_source(entry)


def resolve_inputs(inputs: list[str], skipped_paths: list[str] | None = None) -> list[Entry]:
    """Expand files, directories and manifests to one entry per clip.

    Args:
        inputs: The command's arguments.
        skipped_paths: Receives the non-audio files in directories. Without it, they are counted in a notice.
    """
    if inputs.count(STDIN) > 1:
        raise UsageError(f"standard input ({STDIN}) is listed {inputs.count(STDIN)} times; it can be read only once")
    if skipped_paths is not None:
        return find_clips(inputs, skipped_paths.append)
    unreported_paths: list[str] = []
    entries = find_clips(inputs, unreported_paths.append)
    if unreported_paths:
        print_notice(describe_skipped_files(unreported_paths))
    return entries


def get_local_source(entry: Entry) -> str | IO[bytes]:
    """Return the path or stream of `entry` for decoding in this process, or raise its error."""
    if entry.error:
        raise entry.error
    return sys.stdin.buffer if entry.path == STDIN else entry.path


def get_transcript_modes(entries: list[Entry]) -> frozenset[bool]:
    """Return a set with True if a valid entry has an external transcript, and False if a valid entry has none."""
    return frozenset(entry.transcript is not None for entry in entries if not entry.error)


def is_asr_explicit(context: Context) -> bool:
    source = context.get_parameter_source("asr")
    return source is not None and source.name == "COMMANDLINE"


def validate_asr_option(context: Context, entries: list[Entry]) -> None:
    """Raise `UsageError` if `--asr` is on the command line and a manifest has a transcript column."""
    entry = next((entry for entry in entries if entry.has_transcript_column), None)
    if entry is not None and is_asr_explicit(context):
        raise UsageError(
            f"--asr {context.params['asr']} conflicts with the manifest's `transcript` or `pred_text` column "
            f"(clip {entry.path}). To run the recognizer, remove the column or rename it to `text`. "
            "To check an external engine's output, put it in `pred_text` and omit --asr"
        )


def get_output_filename(entry: Entry, suffix: str = ".wav") -> str:
    stem = "stdin" if entry.path == STDIN else Path(entry.path).stem
    return stem + suffix


def validate_unique_outputs(entries: list[Entry], output_directory: Path, suffix: str = ".wav") -> None:
    """Raise `UsageError` if two valid entries have the same output file name, ignoring case as macOS and Windows do."""
    entries_by_filename: dict[str, Entry] = {}
    for entry in entries:
        if entry.error:
            continue
        filename = get_output_filename(entry, suffix)
        first_entry = entries_by_filename.setdefault(filename.casefold(), entry)
        if first_entry is not entry:
            raise UsageError(
                f"{first_entry.path} and {entry.path} would both be saved as {output_directory / filename}"
            )


def read_impulse_responses(path: Path | None) -> list[Audio]:
    """Read the file, directory or manifest of `--rooms`. Return an empty list if `path` is None."""
    if path is None:
        return []

    from earguard.dsp.impulse_response import read_impulse_response

    return [read_impulse_response(get_local_source(entry)) for entry in resolve_inputs([str(path)])]


def is_pipe(entry: Entry) -> bool:
    return entry.path == STDIN or not os.path.isfile(entry.path)


def _read_content(entry: Entry) -> bytes:
    source = get_local_source(entry)
    try:
        with open(source, "rb") if isinstance(source, str) else nullcontext(source) as file:
            _validate_buffered_size(os.fstat(file.fileno()).st_size)
            # A pipe has no size, so the limit is checked again after reading.
            content = file.read(_MAX_BUFFERED_BYTES + 1)
    except OSError as error:
        raise NotFoundError(f"cannot open the file: {error.strerror}") from error
    _validate_buffered_size(len(content))
    return content


def _validate_buffered_size(byte_count: int) -> None:
    if byte_count > _MAX_BUFFERED_BYTES:
        raise LimitError(
            f"the file exceeds the limit of {_MAX_BUFFERED_BYTES:,} bytes for transfer to a worker; use --jobs 1"
        )
