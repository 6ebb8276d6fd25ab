"""Manifests: NeMo JSON Lines, and CSV or TSV tables such as those of Common Voice and Mozilla DeepSpeech."""

import os
from pathlib import Path
from typing import Any

from earguard.corpus.entry import STDIN, Entry
from earguard.corpus.rows import Row, parse_json_lines, parse_table
from earguard.errors import ManifestError

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
MANIFEST_SUFFIXES = (*_JSON_SUFFIXES, ".csv", ".tsv")

_COLUMNS_BY_FIELD = {
    "path": (
        "audiofilepath",
        "path",
        "audiopath",
        "filepath",
        "wavfilename",
        "filename",
        "file",
        "audio",
        "audiofilename",
        "audiofile",
    ),
    "text": ("text", "sentence", "transcription", "normalizedtext"),
    "transcript": ("transcript", "predtext"),
    "target": ("target",),
}
"""The normalized column names for each field of `Entry`, in priority order."""
_KNOWN_COLUMNS = [column for columns in _COLUMNS_BY_FIELD.values() for column in columns]
_ZERO_OFFSETS = (None, "", 0, "0", "0.0")
_COMMON_VOICE_CLIP_DIRECTORIES = ("clips", "audios")
_FILE_NAME_SUFFIX = "filename"
"""A Hugging Face audiofolder may name its path column `*_file_name`."""
_DURATION_TOLERANCE_S = 1
_DURATION_TOLERANCE_RATIO = 0.1


def read_manifest(path: Path) -> list[Entry]:
    """Return one entry per row. An invalid row produces an entry with an `error`.

    Raises:
        ManifestError: If the file as a whole cannot be parsed.
        OSError: If the file cannot be read.
    """
    try:
        content = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ManifestError("the manifest is not UTF-8 text; save it as UTF-8") from error
    is_json = path.suffix.lower() in _JSON_SUFFIXES
    rows = parse_json_lines(content) if is_json else parse_table(content, _is_path_column, _KNOWN_COLUMNS)
    entries = []
    for line_number, row in rows:
        try:
            if isinstance(row, ManifestError):
                raise row
            entry = _create_entry(row, path.parent)
            if is_json:  # Only NeMo's format defines the unit and the meaning of `duration`.
                _validate_duration(entry.path, row.get("duration"))
            entries.append(entry)
        except ManifestError as error:
            entries.append(Entry(str(path), error=ManifestError(f"line {line_number}: {error}")))
    return entries


def _is_path_column(column: str) -> bool:
    return column in _COLUMNS_BY_FIELD["path"] or column.endswith(_FILE_NAME_SUFFIX)


def _create_entry(row: Row, manifest_directory: Path) -> Entry:
    has_transcript_column = any(row.get(column) is not None for column in _COLUMNS_BY_FIELD["transcript"])
    fields: dict[str, Any] = {}
    for field, columns in _select_columns(row).items():
        value = next((row[column] for column in columns if column in row), None)
        if not isinstance(value, str | None):
            raise ManifestError(f"the {field} field has type {type(value).__name__}, not text")
        fields[field] = value and value.strip()
    clip_path = fields.pop("path")
    if not clip_path:
        raise ManifestError("the row has no path; name the field path or audio_filepath")
    if row.get("offset") not in _ZERO_OFFSETS:
        raise ManifestError(
            f"offset is {row['offset']!r}, not 0; earguard checks whole files, so extract the clip first"
        )
    if fields["text"] is None and isinstance(text_path := row.get("textfilepath"), str):
        fields["text"] = _read_text_file(manifest_directory / text_path)
    return Entry(
        _resolve_clip_path(manifest_directory, clip_path), has_transcript_column=has_transcript_column, **fields
    )


def _select_columns(row: Row) -> dict[str, tuple[str, ...]]:
    """Return the column names for each field. In Mozilla DeepSpeech's CSV, `transcript` is the reference."""
    columns_by_field = _COLUMNS_BY_FIELD | {"path": (*_COLUMNS_BY_FIELD["path"], *filter(_is_path_column, row))}
    if "wavfilename" in row and not any(column in row for column in _COLUMNS_BY_FIELD["text"]):
        return columns_by_field | {"text": ("transcript",), "transcript": ("predtext",)}
    return columns_by_field


def _read_text_file(path: Path) -> str:
    if not os.path.isfile(path):
        raise ManifestError(f"text_filepath {str(path)!r} is not a regular file")
    try:
        return " ".join(path.read_text(encoding="utf-8-sig").split())
    except (OSError, UnicodeDecodeError) as error:
        raise ManifestError(f"cannot read text_filepath {str(path)!r} as UTF-8 text") from error


def _validate_duration(clip_path: str, duration_s: object) -> None:
    """Reject a row that selects only the start of its file, because its text would not cover the rest."""
    if not isinstance(duration_s, int | float) or duration_s <= 0 or not os.path.isfile(clip_path):
        return

    from earguard.corpus.duration import is_longer_than  # Imports PyAV and NumPy.

    if is_longer_than(clip_path, duration_s + max(_DURATION_TOLERANCE_S, _DURATION_TOLERANCE_RATIO * duration_s)):
        raise ManifestError(
            f"duration is {duration_s:g} s, but the file is longer; "
            "earguard checks whole files, so extract the clip first"
        )


def _resolve_clip_path(manifest_directory: Path, clip_path: str) -> str:
    """Return the first candidate location that exists, or `clip_path` relative to the manifest if none does."""
    posix_path = clip_path.replace("\\", "/")
    candidates = [
        manifest_directory / clip_path,
        manifest_directory / posix_path,
        *(manifest_directory / name / posix_path for name in _COMMON_VOICE_CLIP_DIRECTORIES),
    ]
    resolved_path = str(next(filter(os.path.exists, candidates), candidates[0]))
    # A manifest must not be able to select standard input.
    return os.path.abspath(resolved_path) if resolved_path == STDIN else resolved_path
