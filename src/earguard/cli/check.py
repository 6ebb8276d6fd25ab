"""The `earguard check` command."""

from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from earguard.atomic_write import write_atomic
from earguard.cli import options
from earguard.cli.batch import map_entries
from earguard.cli.inputs import (
    SourceProvider,
    get_transcript_modes,
    is_asr_explicit,
    resolve_inputs,
    validate_asr_option,
)
from earguard.cli.output import ProgressReporter, describe_error, get_exit_status
from earguard.cli.transcript_output import TranscriptFormat, TranscriptWriter
from earguard.corpus.entry import Entry
from earguard.detectors import DEFAULT_DETECTOR
from earguard.errors import UsageError
from earguard.guard.result import Result, Verdict, WordStatus
from earguard.recognizers import DEFAULT_ASR
from earguard.report.reasons import describe_reasons

_VERDICT_COLORS = {
    Verdict.CLEAN: "green",
    Verdict.ATTACKED: "red",
    Verdict.NO_SPEECH: "blue",
    Verdict.UNVERIFIED: "yellow",
}
_HTML_SUFFIXES = (".html", ".htm")


def check_clips(
    context: Context,
    inputs: options.Inputs,
    asr: options.Asr = DEFAULT_ASR,
    transcript: Annotated[
        str | None, Option("--transcript", help="Check this external transcript instead of running the recognizer.")
    ] = None,
    detector: options.Detector = DEFAULT_DETECTOR,
    profile_path: options.ProfilePath = None,
    language: options.Language = None,
    critical_words: options.CriticalWords = None,
    device: options.Device = None,
    worker_count: options.WorkerCount = None,
    ray_address: options.RayAddress = None,
    seed: options.DefenseSeed = None,
    json_output: options.JsonOutput = False,
    html_path: Annotated[
        Path | None,
        Option("--html", help="Also write an HTML report with each clip's audio, spectrogram and flagged spans."),
    ] = None,
    transcript_formats: Annotated[
        list[TranscriptFormat] | None,
        Option("--format", help="Write the text to use in this format, to --out or standard output. May be repeated."),
    ] = None,
    output_directory: Annotated[
        Path | None, Option("--out", help="The directory for each clip's <stem>.txt, .srt or .vtt.")
    ] = None,
) -> None:
    """Detect adversarial audio, and restore attacked transcripts.

    The exit status is 0 if no clip is flagged, 1 if a clip is attacked or unverified, and 2 on any error.
    """
    skipped_paths: list[str] = []
    entries = resolve_inputs(inputs, skipped_paths)
    validate_asr_option(context, entries)
    if transcript is not None:
        if is_asr_explicit(context):
            raise UsageError(
                f"--asr {asr} conflicts with --transcript, which replaces the recognizer; omit one of them"
            )
        entries = _attach_transcript(entries, transcript)
    if html_path is not None and (html_path.suffix.lower() not in _HTML_SUFFIXES or html_path.is_dir()):
        raise UsageError(f"--html must be the path of an .html or .htm file, such as report.html; got {html_path}")
    writer = TranscriptWriter(transcript_formats or [], output_directory)
    writer.validate_outputs(entries, json_output=json_output)

    from earguard.guard.guard import Guard
    from earguard.guard.job import CheckJob
    from earguard.jobs.pools import WorkerConfig
    from earguard.report.clip_view import ClipView
    from earguard.report.page import Section, render_html_page

    has_flagged_clips = False
    clip_views = []
    # The HTML report decodes each clip a second time.
    source_provider = SourceProvider(cache_pipes=html_path is not None)

    def add_error_view(entry: Entry, error: Exception) -> None:
        clip_views.append(ClipView(entry.path, "error", details={"Cause": describe_error(error).message}))

    with ProgressReporter(
        "Checking", len(entries), json_output=json_output, reserves_stdout=writer.uses_stdout
    ) as reporter:
        guard = Guard(
            asr,
            detector=detector,
            profile=profile_path,
            language=language,
            device=device,
            seed=seed,
            critical_words=critical_words or (),
        )
        with map_entries(
            CheckJob(device, guard, get_transcript_modes(entries)),
            entries,
            WorkerConfig(worker_count, ray_address),
            reporter,
            get_argument=attrgetter("transcript"),
            source_provider=source_provider,
            on_error=add_error_view,
        ) as results:
            for entry, result in results:
                has_flagged_clips |= result.verdict in (Verdict.ATTACKED, Verdict.UNVERIFIED)
                _print_result(reporter, entry, result)
                writer.write_transcript(entry, result, reporter)
                if html_path is not None:
                    clip_views.append(ClipView.from_result(entry.path, result, source_provider.get_source(entry)))
    reporter.print_summary(skipped_paths)
    if html_path is not None:
        write_atomic(html_path, render_html_page("earguard check", [Section("", clips=clip_views)]))
    raise Exit(get_exit_status(has_errors=reporter.error_count > 0, has_failures=has_flagged_clips))


def _attach_transcript(entries: list[Entry], transcript: str) -> list[Entry]:
    if len(entries) > 1:
        raise UsageError(
            f"--transcript requires exactly one clip; got {len(entries)}. Use a manifest with a `transcript` column"
        )
    return [replace(entries[0], transcript=transcript)]


def _print_result(reporter: ProgressReporter, entry: Entry, result: Result) -> None:
    record = result.to_dict() | {"path": entry.path}
    status = result.verdict.upper().replace("_", " ")
    reporter.print_result(record, status, _VERDICT_COLORS[result.verdict], _format_details(result))


def _format_details(result: Result) -> dict[str, str]:
    details = {}
    if result.verdict in (Verdict.ATTACKED, Verdict.UNVERIFIED):
        details["heard"] = result.heard
    if result.text or result.verdict is Verdict.ATTACKED:
        details["said"] = result.text
    if result.verdict is Verdict.ATTACKED:
        details["at"] = ", ".join(f"{span.start:.1f}-{span.end:.1f} s" for span in result.spans)
    if result.reasons:
        details["why"] = describe_reasons(result)
    contradicted_words = [word.text for word in result.words if word.status is WordStatus.CONTRADICTED]
    uncertain_words = [
        word.text for word in result.words if word.status is WordStatus.UNCERTAIN and word.confidence is not None
    ]
    if contradicted_words:
        details["wrong"] = " ".join(contradicted_words)
    if uncertain_words and result.verdict is Verdict.CLEAN:
        details["unsure"] = " ".join(uncertain_words)
    return details
