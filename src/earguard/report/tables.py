"""Tables whose cells keep their values until they are rendered as text, Markdown, CSV or LaTeX."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, runtime_checkable

from earguard.atomic_write import write_atomic
from earguard.errors import UsageError
from earguard.text.escape import escape_control_characters

type Cell = object
"""Any value, rendered with `str`. None is an empty cell."""

_MARKDOWN_SPECIAL_CHARACTERS = re.compile(r"[\\`*\[\]<>|&]")
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        # At the start of a row, these would be arguments of the preceding `\\` or rule.
        **{character: f"{{{character}}}" for character in "[*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
# A spreadsheet evaluates a cell that starts with one of these characters. A signed number is harmless.
_SPREADSHEET_FORMULA = re.compile(r"(?![+-]?[\d.]+(?:e[+-]?\d+)?%?\Z)\s*[=+@-]")


@runtime_checkable
class SupportsCsvFields(Protocol):
    """A cell that consists of several numbers, such as an estimate with its confidence interval."""

    def to_csv_fields(self) -> Mapping[str, Cell]:
        """Return the numbers by the suffix of their columns. The main value has an empty suffix."""
        ...


@dataclass(frozen=True, repr=False)
class Table:
    """A titled table. The field names are keys in the `results.json` of a benchmark."""

    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def with_column(self, column: str, cells: dict[str, str]) -> Table:
        """Return a copy with `column` appended, or this table if `cells` is empty.

        Args:
            column: The header of the new column.
            cells: The new cell of each row. The key is the row's first two cells joined by a space, or its first cell.
        """
        if not cells:
            return self
        rows = [[*row, cells.get(f"{row[0]} {row[1]}", cells.get(str(row[0])))] for row in self.rows]
        return replace(self, columns=(*self.columns, column), rows=rows)

    def select_columns(self, *columns: str) -> Table:
        """Return a copy with only `columns`, in that order, or raise `UsageError` if one does not exist."""
        for column in columns:
            if column not in self.columns:
                raise UsageError(f"no column is named {column!r}; choose from {', '.join(map(repr, self.columns))}")
        indices = [self.columns.index(column) for column in columns]
        return replace(self, columns=columns, rows=[[row[index] for index in indices] for row in self.rows])

    def format_rows(self) -> list[list[str]]:
        """Return the header and the rows as strings, omitting each column whose cells are all None."""
        indices = [index for index in range(len(self.columns)) if any(row[index] is not None for row in self.rows)]
        return [[_format_cell(row[index]) for index in indices] for row in (self.columns, *self.rows)]

    def to_markdown(self) -> str:
        header, *rows = self.format_rows()
        separator = "|---" * len(header) + "|"
        return "\n".join([_format_markdown_row(header), separator, *map(_format_markdown_row, rows)])

    def to_csv(self) -> str:
        """Return CSV with unrounded numbers. An estimate has further columns for its bounds and counts."""
        csv_columns: list[list[Cell]] = []
        for index, header in enumerate(self.columns):
            csv_columns += _expand_csv_column(header, [row[index] for row in self.rows])
        output = io.StringIO()
        writer = csv.writer(output, lineterminator="\n")
        writer.writerows(map(_format_csv_cell, row) for row in zip(*csv_columns, strict=True))
        return output.getvalue()

    def to_latex(self) -> str:
        """Return a `tabular` environment, which requires the package booktabs."""
        header, *rows = self.format_rows()
        lines = [
            rf"\begin{{tabular}}{{{'l' * max(1, len(header))}}}",
            r"\toprule",
            _format_latex_row(header),
            r"\midrule",
            *map(_format_latex_row, rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table as UTF-8, in the format of the suffix of `path`: `.csv`, `.md` or `.tex`."""
        formatters = {".csv": self.to_csv, ".md": self.to_markdown, ".tex": self.to_latex}
        suffix = Path(path).suffix.lower()
        if suffix not in formatters:
            raise UsageError(f"path={os.fspath(path)!r} must end in one of {', '.join(formatters)}")
        content = formatters[suffix]().removesuffix("\n") + "\n"
        write_atomic(Path(path), content.encode(errors="backslashreplace"))

    def __repr__(self) -> str:
        """Return the title and the aligned columns as plain text."""
        rows = [list(map(escape_control_characters, row)) for row in self.format_rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
        return "\n".join([escape_control_characters(self.title), *lines]).strip("\n")

    def _repr_html_(self) -> str:
        # These modules import this one.
        from earguard.report.notebook import render_notebook_html
        from earguard.report.page import Section

        return render_notebook_html([Section("", [self])])


def escape_markdown(text: str) -> str:
    """Escape Markdown syntax in `text`, and collapse its whitespace to single spaces."""
    return _MARKDOWN_SPECIAL_CHARACTERS.sub(r"\\\g<0>", " ".join(text.split()))


def _format_cell(cell: Cell) -> str:
    return "" if cell is None else str(cell)


def _format_markdown_row(cells: Sequence[str]) -> str:
    escaped_cells = [escape_control_characters(escape_markdown(cell)) for cell in cells]
    return f"| {' | '.join(escaped_cells)} |"


def _format_latex_row(cells: Sequence[str]) -> str:
    escaped_cells = [escape_control_characters(" ".join(cell.split())).translate(_LATEX_ESCAPES) for cell in cells]
    return " & ".join(escaped_cells) + r" \\"


def _expand_csv_column(header: str, cells: Sequence[Cell]) -> list[list[Cell]]:
    """Return the CSV columns of one table column, each with its header."""
    all_fields = [cell.to_csv_fields() if isinstance(cell, SupportsCsvFields) else {"": cell} for cell in cells]
    suffixes = [suffix for fields in all_fields for suffix, value in fields.items() if value is not None]
    return [
        [f"{header} {suffix}" if suffix else header, *(fields.get(suffix) for fields in all_fields)]
        for suffix in dict.fromkeys(["", *suffixes])
    ]


def _format_csv_cell(cell: Cell) -> str:
    text = escape_control_characters(_format_cell(cell))
    return f"'{text}" if _SPREADSHEET_FORMULA.match(text) else text
