"""Running a benchmark config, and writing its output directory."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from earguard.atomic_write import write_atomic
from earguard.bench.config import BenchmarkConfig
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import build_custom_table
from earguard.bench.examples import select_examples
from earguard.bench.experiment import Experiment, ExperimentResults
from earguard.bench.figures import render_figures
from earguard.bench.metrics.scores import DefenseScores
from earguard.bench.metrics.statistics import Estimate
from earguard.bench.metrics.tables import build_tables
from earguard.bench.metrics.transfer import build_transfer_table
from earguard.errors import UsageError
from earguard.optional_dependencies import import_optional
from earguard.report.page import Section, render_html_page, render_markdown_page
from earguard.report.tables import Table
from earguard.schema import check_schema_version

_SCHEMA_VERSION = 1
_RESULTS_FILENAME = "results.json"
_RECORDS_FILENAME = "records.jsonl"
_MARKDOWN_FILENAME = "report.md"
_HTML_FILENAME = "report.html"
_PROFILES_SUBDIRECTORY = "profiles"
_REQUIRED_MODULES = ("matplotlib", "pystoi", "sklearn")


@dataclass(frozen=True)
class BenchmarkResults:
    """The results of one config."""

    config: BenchmarkConfig
    experiments: list[ExperimentResults]
    """One for each recognizer."""
    sections: list[Section]
    """One for each recognizer, then an untitled one with the transfer and custom tables, if there are any."""


def run_benchmark(config_path: Path, output_directory: Path, context: RunContext) -> list[Section]:
    """Run a config, and write its results, records, fitted profiles, figures and reports.

    Returns:
        The value of `BenchmarkResults.sections`.

    Raises:
        UsageError: The config is invalid, or the run would overwrite files that no benchmark wrote.
    """
    config = BenchmarkConfig.load(config_path)
    prepare_output_directory(output_directory)
    results = evaluate_config(config, config_path, context)
    save_results(results, output_directory)
    return results.sections


def evaluate_config(config: BenchmarkConfig, config_path: Path, context: RunContext) -> BenchmarkResults:
    """Run a config, whose paths are relative to `config_path`. It writes only to the cache."""
    for module_name in _REQUIRED_MODULES:
        import_optional(module_name, "bench")
    # All experiments are constructed first, so that an error in any of them is raised before a long job starts.
    experiments = [Experiment(config, config_path, name, context) for name in config.recognizers]
    with context.worker_config.share_connection():
        all_results = [experiment.run() for experiment in experiments]
        return BenchmarkResults(config, all_results, _build_sections(config, all_results, context))


def prepare_output_directory(output_directory: Path) -> None:
    """Create the directory, or raise `UsageError` if a run would overwrite files that no benchmark wrote."""
    _validate_output_directory(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)


def save_results(results: BenchmarkResults, output_directory: Path) -> None:
    """Write all output files into a directory that `prepare_output_directory` accepted."""
    _write_results(output_directory, results.config, results.experiments, results.sections)
    _write_records(output_directory, results.experiments)
    for experiment_results in results.experiments:
        _write_fitted_profiles(output_directory, experiment_results)
    _write_reports(output_directory, results.config.title, results.sections)


def load_results(output_directory: Path) -> dict[str, Any]:
    """Return the parsed results.json of a run, or raise `UsageError` if the file has another format."""
    path = output_directory / _RESULTS_FILENAME
    try:
        results = json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{path} is not from a benchmark: {error}") from error
    if not isinstance(results, dict) or not {"schema", "sections"} <= results.keys():
        raise UsageError(f"{path} is not from a benchmark: it lacks the keys `schema` and `sections`")
    check_schema_version(path, results["schema"], _SCHEMA_VERSION)
    return results


def _validate_output_directory(output_directory: Path) -> None:
    if (output_directory / _RESULTS_FILENAME).exists():
        load_results(output_directory)
        return
    for filename in (_RECORDS_FILENAME, _MARKDOWN_FILENAME, _HTML_FILENAME):
        path = output_directory / filename
        if path.exists():
            raise UsageError(f"{path} exists and is not from a benchmark; choose another --out")


def _build_sections(
    config: BenchmarkConfig, all_results: Sequence[ExperimentResults], context: RunContext
) -> list[Section]:
    sections = [
        Section(results.recognizer_name, build_tables(results), render_figures(results), select_examples(results))
        for results in all_results
    ]
    shared_tables = [build_transfer_table(all_results)] if config.transfer_attacks else []
    shared_tables += [build_custom_table(table_config, context) for table_config in config.custom_tables]
    if shared_tables:
        sections.append(Section("", shared_tables))
    return sections


def _write_results(
    output_directory: Path,
    config: BenchmarkConfig,
    all_results: Sequence[ExperimentResults],
    sections: Sequence[Section],
) -> None:
    content = {
        "schema": _SCHEMA_VERSION,
        "earguard": version("earguard"),
        "config": config.to_dict(),
        "sections": [
            {"recognizer": section.title, "tables": [_serialize_table(table) for table in section.tables]}
            for section in sections
        ],
        "confusion": {results.recognizer_name: _compute_confusion_matrices(results) for results in all_results},
    }
    write_atomic(output_directory / _RESULTS_FILENAME, json.dumps(content, indent=1, default=_serialize_cell).encode())


def _serialize_table(table: Table) -> dict[str, Any]:
    return {"title": table.title, "note": table.note, "columns": table.columns, "rows": table.rows}


def _serialize_cell(cell: object) -> object:
    """Convert a cell that is not a JSON value. A custom table may contain objects of any type."""
    if isinstance(cell, Estimate):
        return cell.to_dict()
    if is_dataclass(cell) and not isinstance(cell, type):
        return asdict(cell)
    return str(cell)


def _compute_confusion_matrices(results: ExperimentResults) -> dict[str, list[list[int]]]:
    return {
        name: DefenseScores.from_results(results, name).compute_confusion_matrix()
        for name in results.defenses_with_verdicts
    }


def _write_records(output_directory: Path, all_results: Sequence[ExperimentResults]) -> None:
    lines = []
    for results in all_results:
        lines += [json.dumps({"schema": _SCHEMA_VERSION, **record.to_dict()}) + "\n" for record in results.records]
    write_atomic(output_directory / _RECORDS_FILENAME, "".join(lines).encode())


def _write_fitted_profiles(output_directory: Path, results: ExperimentResults) -> None:
    for name, defense in results.defenses.items():
        if defense.profile is not None and not results.config.defenses[name].profile:
            defense.profile.save(output_directory / _PROFILES_SUBDIRECTORY / f"{name}-{results.recognizer_name}.json")


def _write_reports(output_directory: Path, title: str, sections: Sequence[Section]) -> None:
    for section in sections:
        for name, svg in section.figures.items():
            write_atomic(output_directory / section.get_figure_path(name), svg)
    markdown = render_markdown_page(title, sections)
    write_atomic(output_directory / _MARKDOWN_FILENAME, markdown.encode(errors="backslashreplace"))
    write_atomic(output_directory / _HTML_FILENAME, render_html_page(title, sections))
