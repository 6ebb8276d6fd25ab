"""The text and subtitle output of `earguard check`."""

import os
from enum import StrEnum
from pathlib import Path

from earguard.atomic_write import write_atomic
from earguard.cli.inputs import get_output_filename, validate_unique_outputs
from earguard.cli.output import ProgressReporter
from earguard.corpus.entry import Entry
from earguard.errors import UsageError
from earguard.guard.result import Result, Verdict


class TranscriptFormat(StrEnum):
    TEXT = "text"
    SRT = "srt"
    VTT = "vtt"

    @property
    def suffix(self) -> str:
        return ".txt" if self is TranscriptFormat.TEXT else f".{self}"


class TranscriptWriter:
    """Writes each result's `text` to files in `output_directory` or, without one, to standard output."""

    def __init__(self, formats: list[TranscriptFormat], output_directory: Path | None) -> None:
        self._formats = list(dict.fromkeys(formats))
        self._output_directory = output_directory
        if output_directory is not None and not formats:
            self._formats = [TranscriptFormat.TEXT]

    @property
    def uses_stdout(self) -> bool:
        return bool(self._formats) and self._output_directory is None

    def validate_outputs(self, entries: list[Entry], *, json_output: bool) -> None:
        """Raise `UsageError` if the outputs would be mixed, or would replace a file."""
        if self._output_directory is None:
            if self._formats and (len(entries) > 1 or len(self._formats) > 1 or json_output):
                raise UsageError("--format requires --out for several clips, for several formats, and with --json")
            return
        if self._output_directory.exists() and not self._output_directory.is_dir():
            raise UsageError(f"--out {self._output_directory} is not a directory")
        for transcript_format in self._formats:
            validate_unique_outputs(entries, self._output_directory, transcript_format.suffix)
            for entry in entries:
                output_path = self._output_directory / get_output_filename(entry, transcript_format.suffix)
                if not entry.error and os.path.lexists(output_path):
                    raise UsageError(f"{output_path} exists; remove it, or choose another --out")

    def write_transcript(self, entry: Entry, result: Result, reporter: ProgressReporter) -> None:
        """Write nothing for an unverified clip, because an empty file would claim that it has no speech."""
        if not self._formats or result.verdict is Verdict.UNVERIFIED:
            return

        from earguard.report.subtitles import TEXT_FORMATTERS
        from earguard.report.timed_transcript import build_timed_transcript

        transcript = build_timed_transcript(result)
        for transcript_format in self._formats:
            document = TEXT_FORMATTERS[transcript_format](transcript)
            if self._output_directory is None:
                reporter.print_document(document)
            else:
                output_path = self._output_directory / get_output_filename(entry, transcript_format.suffix)
                write_atomic(output_path, document.encode(errors="replace"))
