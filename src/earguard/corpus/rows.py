"""Parsing of JSON Lines and delimited tables into rows with normalized column names."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from earguard.errors import ManifestError

# If several delimiters give the same cell count, the first one is used.
_DELIMITERS = ",;|\t"
_NON_ALPHANUMERIC = re.compile(r"[\W_]")
_QUOTED_CELL = re.compile('"([^"]|"")*"')

type Row = dict[str, Any]
"""Maps normalized column names, which are lowercase and alphanumeric, to values."""
type NumberedRow = tuple[int, Row | ManifestError]
"""A 1-based line number, with the row or the reason that it is invalid."""


class _Header(NamedTuple):
    line_index: int
    delimiter: str
    columns: list[str]


def parse_json_lines(content: str) -> Iterator[NumberedRow]:
    """Yield a row for each non-blank line."""
    # Not `splitlines`, which also splits at characters that are valid inside a JSON string.
    for line_number, line in enumerate(content.split("\n"), 1):
        if line.strip():
            yield line_number, _parse_json_object(line)


def parse_table(
    content: str, is_path_column: Callable[[str], bool], unique_columns: Sequence[str]
) -> Iterator[NumberedRow]:
    """Yield the data rows of a CSV or TSV table. Titles, blank rows and repeated headers are skipped.

    Args:
        content: The text of the table. The delimiter is detected from the header.
        is_path_column: Tests a normalized name. A path column identifies the header line.
        unique_columns: The normalized names that the header must not repeat.

    Raises:
        ManifestError: If the header is missing or ambiguous, or the quoting is malformed.
    """
    # The default of 131,072 characters is below the limit for a transcript, which is enforced for each clip.
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    lines = io.StringIO(content).readlines()
    try:
        header = _find_header(lines, is_path_column)
        _check_unique_columns(header, unique_columns)
        header_line_number = header.line_index + 1
        for line_offset, cells in _split_lines(lines[header_line_number:], header.delimiter):
            if _has_content(cells) and _normalize_columns(cells) != header.columns:
                yield header_line_number + line_offset, _create_row(header, cells)
    except csv.Error as error:
        raise ManifestError(f"the table is malformed, possibly by an unbalanced quotation mark: {error}") from error


def _normalize_column(name: str) -> str:
    return _NON_ALPHANUMERIC.sub("", name.lower())


def _normalize_columns(names: Sequence[str]) -> list[str]:
    return [_normalize_column(name) for name in names]


def _has_content(cells: Sequence[str]) -> bool:
    return any(cell.strip() for cell in cells)


def _parse_json_object(line: str) -> Row | ManifestError:
    try:
        return {_normalize_column(name): value for name, value in json.loads(line).items()}
    except ValueError, AttributeError, RecursionError:
        return ManifestError("the line is not a JSON object; a JSON manifest has one object per line")


def _find_header(lines: Sequence[str], is_path_column: Callable[[str], bool]) -> _Header:
    """Return the first line that names a path column.

    A line with a single name, such as "Audio", can be a title. It is superseded if the next line with text also
    names a path column.
    """
    header = None
    for line_index, line in enumerate(lines):
        candidate = _parse_header(line_index, line)
        is_replaceable = header is None or sum(map(bool, header.columns)) <= 1
        if is_replaceable and any(map(is_path_column, candidate.columns)):
            header = candidate
        elif header is not None and _normalize_column(line):
            break
    if header is None:
        raise ManifestError("no column contains the clip paths; name one path or audio_filepath")
    return header


def _parse_header(line_index: int, line: str) -> _Header:
    """Split `line` with the delimiter that gives the most cells."""
    candidates = (
        _Header(line_index, delimiter, _normalize_columns(next(csv.reader([line], delimiter=delimiter), [])))
        for delimiter in _DELIMITERS
    )
    return max(candidates, key=lambda candidate: len(candidate.columns))


def _check_unique_columns(header: _Header, unique_columns: Sequence[str]) -> None:
    for column in unique_columns:
        if header.columns.count(column) > 1:
            raise ManifestError(f"two columns are named {column}")


def _split_lines(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the 1-based number of each row's last line, and its cells."""
    if delimiter == "\t":
        # Common Voice has unescaped and unbalanced quotation marks, so only a fully quoted cell is unquoted.
        for line_number, line in enumerate(lines, 1):
            yield line_number, [_unquote_cell(cell) for cell in line.rstrip("\n").split("\t")]
    else:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        for cells in reader:
            yield reader.line_num, cells


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(cell) else cell


def _create_row(header: _Header, cells: Sequence[str]) -> Row | ManifestError:
    column_count = len(header.columns)
    if _has_content(cells[column_count:]):
        return ManifestError(f"the row has more cells than the header; quote any {header.delimiter!r}")
    if header.delimiter == "\t" and len(cells) < column_count and cells[-1].startswith('"'):
        return ManifestError("a quoted cell contains a line break; remove it, or save the table as CSV")
    return dict.fromkeys(header.columns, "") | dict(zip(header.columns, cells, strict=False))
