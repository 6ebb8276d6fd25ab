"""The `earguard bench` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from earguard.bench import DEFAULT_CONFIG_PATH
from earguard.cli import options
from earguard.cli.output import ProgressReporter, print_notice
from earguard.errors import UsageError
from earguard.text.escape import escape_control_characters

if TYPE_CHECKING:
    from earguard.report.page import Section

_RUNS_DIRECTORY = Path("runs")


def run_benchmarks(
    config_paths: Annotated[
        list[Path] | None, Argument(metavar="[CONFIG]...", help="Benchmark configurations in TOML.")
    ] = None,
    output_directory: Annotated[
        Path | None, Option("--out", help="The directory for the results. The default is runs/<stem of CONFIG>.")
    ] = None,
    cache_directory: Annotated[
        Path, Option("--cache", help="The directory of the result cache, which runs can share.")
    ] = _RUNS_DIRECTORY / "cache",
    device: options.Device = None,
    worker_count: options.WorkerCount = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Evaluate defenses against attacks. Without CONFIG, run a small benchmark on built-in clips.

    Results are cached: repeating the command resumes an interrupted run, and recomputes only what a change affects.
    """
    from earguard.bench.context import RunContext
    from earguard.bench.result_cache import ResultCache
    from earguard.bench.run import run_benchmark
    from earguard.jobs.pools import WorkerConfig

    config_paths = config_paths or [DEFAULT_CONFIG_PATH]
    run_directories = [output_directory or _RUNS_DIRECTORY / path.stem for path in config_paths]
    if len(set(run_directories)) < len(run_directories):
        raise UsageError("two configs have the same output directory; run them separately, with different --out")
    for config_path, run_directory in zip(config_paths, run_directories, strict=True):
        with ProgressReporter("Benchmark", 1) as reporter:
            context = RunContext(
                ResultCache(cache_directory),
                WorkerConfig(worker_count, ray_address),
                device,
                reporter.set_stage_progress,
            )
            sections = run_benchmark(config_path, run_directory, context)
        for section in sections:
            _print_summary(section)
        print_notice(f"The full report, with all tables, figures and examples, is {run_directory / 'report.html'}")


def _print_summary(section: Section) -> None:
    """Print the first table of a recognizer's section, or every table of the untitled section."""
    tables = section.tables[:1] if section.title else section.tables
    for table in tables:
        heading = ": ".join(title for title in (section.title, table.title) if title)
        lines = [heading, "", *table.to_markdown().split("\n"), ""]
        echo("\n".join(map(escape_control_characters, lines)))
