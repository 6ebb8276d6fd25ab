"""The result of `earguard.benchmark`, and its display in a terminal and in a notebook."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from earguard.bench.run import BenchmarkResults, prepare_output_directory, save_results
from earguard.calibration.profile import Profile
from earguard.errors import UsageError
from earguard.report.notebook import render_notebook_html
from earguard.report.page import Section
from earguard.report.tables import Table
from earguard.text.escape import escape_control_characters

_ADAPTIVE_TABLE_TITLE = "Adaptive attacks"
_DISPLAYED_EXAMPLE_COUNT = 1


class BenchmarkReport:
    """The tables, records and profiles of a benchmark. It prints only its summary tables."""

    def __init__(self, results: BenchmarkResults) -> None:
        self._results = results

    @property
    def tables(self) -> dict[str, Table]:
        """All tables by title. With several recognizers, a title starts with `RECOGNIZER: `."""
        tables = [self._qualify_title(section, table) for section in self._results.sections for table in section.tables]
        return {table.title: table for table in tables}

    @property
    def records(self) -> list[dict[str, Any]]:
        """The lines of `records.jsonl`: each clip's transcripts, and each defense's score, verdict, text and time."""
        return [record.to_dict() for experiment in self._results.experiments for record in experiment.records]

    def get_profile(self, defense: str, recognizer: str | None = None) -> Profile:
        """Return the profile of a defense, for `Guard` or `attack`. With several recognizers, name one of them."""
        experiments = {experiment.recognizer_name: experiment for experiment in self._results.experiments}
        if recognizer is None and len(experiments) == 1:
            [recognizer] = experiments
        if recognizer not in experiments:
            raise UsageError(f"recognizer={recognizer!r} is not one of {', '.join(experiments)}")
        experiment = experiments[recognizer]
        profile = experiment.defenses[defense].profile if defense in experiment.defenses else None
        if profile is None:
            valid_names = ", ".join(experiment.defenses_with_verdicts) or "none"
            raise UsageError(f"defense={defense!r} has no profile; the defenses with a profile are: {valid_names}")
        return profile

    def save(self, output_directory: str | os.PathLike[str]) -> None:
        """Write the files of `earguard bench --out`, or raise `UsageError` if that would overwrite other files."""
        prepare_output_directory(Path(output_directory))
        save_results(self._results, Path(output_directory))

    def __repr__(self) -> str:
        blocks = [repr(table) for section in self._list_summary_sections() for table in section.tables]
        blocks.append(escape_control_characters(f"tables: {', '.join(map(repr, self.tables))}"))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return render_notebook_html(self._list_summary_sections())

    def _list_summary_sections(self) -> list[Section]:
        """Keep each section's first table, its adaptive attacks, its figures and its first example."""
        summary_sections = []
        for section in self._results.sections:
            tables = [
                self._qualify_title(section, table)
                for index, table in enumerate(section.tables)
                if index == 0 or table.title == _ADAPTIVE_TABLE_TITLE
            ]
            summary_sections.append(Section("", tables, section.figures, section.clips[:_DISPLAYED_EXAMPLE_COUNT]))
        return summary_sections

    def _qualify_title(self, section: Section, table: Table) -> Table:
        if not section.title or len(self._results.experiments) == 1:
            return table
        return replace(table, title=f"{section.title}: {table.title}")
