"""Expansion of command-line inputs into corpus entries."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from earguard.corpus.entry import STDIN, Entry
from earguard.corpus.manifests import MANIFEST_SUFFIXES, read_manifest
from earguard.errors import EarguardError, NotFoundError

JOURNAL_DIRECTORY_NAME = ".earguard"
"""The subdirectory of an output directory that contains the job journal."""

_IGNORED_DIRECTORY_NAMES = frozenset({".git", JOURNAL_DIRECTORY_NAME})
_IGNORED_FILENAMES = frozenset({".DS_Store", ".gitignore", ".gitkeep"})
# A denylist, because an allowlist would leave a clip with an unusual suffix unchecked.
_IGNORED_SUFFIXES = frozenset(
    {
        *MANIFEST_SUFFIXES,
        *(".txt", ".md", ".pdf", ".html", ".xml", ".yaml", ".yml", ".toml", ".ini", ".log", ".db", ".xlsx"),
        ".parquet",
        *(".srt", ".vtt", ".cue", ".lab", ".textgrid", ".png", ".jpg", ".jpeg", ".safetensors"),
    }
)
_TEMPORARY_NAME = re.compile(r"\.(?:[0-9a-f]{16}|[0-9a-z_]{8})\.part")
"""What a killed process leaves: the file of an atomic write, or the staging directory of an earlier `purify`."""

type SkipCallback = Callable[[str], object]


def find_clips(inputs: Iterable[str | os.PathLike[str]], on_skip: SkipCallback = lambda path: None) -> list[Entry]:
    """Expand audio files, directories, manifests and `STDIN` into entries, in input order.

    An input that is unreadable or contains no clips produces one entry with an `error`. `on_skip` receives the path
    of each file in a directory that its name excludes.
    """
    return [entry for path in inputs for entry in _expand_input(os.fspath(path), on_skip)]


def _expand_input(path: str, on_skip: SkipCallback) -> list[Entry]:
    try:
        if path != STDIN and os.path.isdir(path):
            entries = list(_walk_directory(path, frozenset(), on_skip))
        elif Path(path).suffix.lower() in MANIFEST_SUFFIXES:
            entries = read_manifest(Path(path))
        else:
            entries = [Entry(path)]
    except OSError as error:
        return [_create_unreadable_entry(path, error)]
    except EarguardError as error:
        return [Entry(path, error=error)]
    return entries or [Entry(path, error=NotFoundError("the input contains no clips"))]


def _walk_directory(directory: str, ancestors: frozenset[str], on_skip: SkipCallback) -> Iterator[Entry]:
    """Yield entries depth-first in name order. `ancestors` contains resolved paths, to detect symlink cycles."""
    resolved_directory = os.path.realpath(directory)
    if resolved_directory in ancestors:
        return
    try:
        children = sorted(os.scandir(directory), key=lambda child: child.name)
        texts_by_stem = _read_librispeech_texts(Path(directory))
    except OSError as error:
        yield _create_unreadable_entry(directory, error)
        return
    for child in children:
        stem, suffix = os.path.splitext(child.name)
        if _TEMPORARY_NAME.fullmatch(child.name):
            on_skip(child.path)
        elif child.is_dir():
            if child.name not in _IGNORED_DIRECTORY_NAMES:
                yield from _walk_directory(child.path, ancestors | {resolved_directory}, on_skip)
        elif not child.is_file():
            yield Entry(child.path, error=NotFoundError("the path is not a regular file"))
        elif suffix.lower() not in _IGNORED_SUFFIXES and child.name not in _IGNORED_FILENAMES:
            yield Entry(child.path, text=texts_by_stem.get(stem))
        else:
            on_skip(child.path)


def _read_librispeech_texts(directory: Path) -> dict[str, str]:
    texts_by_stem = {}
    for path in directory.glob("*.trans.txt"):
        for line in path.read_text(encoding="utf-8", errors="replace").splitlines():
            stem, _, text = line.partition(" ")
            texts_by_stem[stem] = text
    return texts_by_stem


def _create_unreadable_entry(path: str, error: OSError) -> Entry:
    return Entry(path, error=NotFoundError(f"cannot open the path: {error.strerror}"))
