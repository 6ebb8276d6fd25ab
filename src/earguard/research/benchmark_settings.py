"""Conversion of the arguments of `earguard.benchmark` to the sections of a benchmark config."""

import os
import re
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from earguard.attacks.spec import AttackSpec
from earguard.detectors.spec import DefenseSpec
from earguard.errors import UsageError
from earguard.object_digest import get_object_name
from earguard.recognizers.base import Recognizer
from earguard.recognizers.resolution import create_recognizer_reference
from earguard.research.arguments import to_list

type Entries[Value] = Value | Sequence[Value | Mapping[str, Any]] | Mapping[str, Value | Mapping[str, Any]]
"""One value, a list of them, or a dictionary by name. An item is a value, or a section with its TOML keys."""
type ClipSets = str | os.PathLike[str] | Mapping[str, str | os.PathLike[str]]
"""One clip set, or a dictionary of them by condition."""
type Sections = dict[str, dict[str, Any]]

_DEFAULT_CONDITION = "all"
_UNSAFE_NAME_CHARACTERS = re.compile(r"[^\w.]+")


def create_recognizer_sections(entries: object) -> Sections:
    sections = _create_sections(entries, "asr")
    for section in sections.values():
        if "asr" in section:
            section["asr"] = create_recognizer_reference(section["asr"], section.get("language"))
    return sections


def create_attack_sections(entries: object, defense_sections: Sections) -> Sections:
    """Create the sections, whose `against` may refer to each of `defense_sections` by its name or by its object."""
    sections = _parse_objects(_create_sections(entries, "with"), "with", AttackSpec.parse)
    for section in sections.values():
        if "against" in section:
            section["against"] = [_find_defense_name(item, defense_sections) for item in to_list(section["against"])]
    return sections


def create_defense_sections(entries: object) -> Sections:
    return _parse_objects(_create_sections(entries, "use"), "use", DefenseSpec.parse)


def create_clip_sets(clip_sets: ClipSets) -> dict[str, Any]:
    clip_sets_by_condition = clip_sets if isinstance(clip_sets, Mapping) else {_DEFAULT_CONDITION: clip_sets}
    return {condition: convert_path(name) for condition, name in clip_sets_by_condition.items()}


def _find_defense_name(defense: Any, defense_sections: Sections) -> str:
    if isinstance(defense, str):
        return defense
    spec = DefenseSpec.parse(defense)
    for name, section in defense_sections.items():
        if str(section.get("use", name)) == str(spec):
            return name
    raise UsageError(f"`against` refers to {spec.name}, which is not in `defenses`")


def _create_sections(entries: object, method_key: str) -> Sections:
    """Return a section for each entry, in which `method_key` holds the recognizer, attack or defense."""
    if isinstance(entries, Mapping) and method_key not in entries:
        return {name: _create_section(entry, method_key) for name, entry in entries.items()}
    sections: Sections = {}
    for entry in to_list(entries):
        section = _create_section(entry, method_key)
        name = _create_section_name(section.get(method_key, section.get("corpus", method_key)))
        sections[_make_unique_name(name, sections)] = section
    return sections


def _create_section(entry: object, method_key: str) -> dict[str, Any]:
    section = entry if isinstance(entry, Mapping) else {method_key: entry}
    return {key: convert_path(value) for key, value in section.items()}


def _parse_objects(sections: Sections, method_key: str, parse_object: Callable[[Any], object]) -> Sections:
    for section in sections.values():
        if not isinstance(section.get(method_key), str | None):
            section[method_key] = parse_object(section[method_key])
    return sections


def convert_path(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _create_section_name(method: object) -> str:
    """Derive a name that is valid in a file name, such as `whisper-tiny` or `window-scale-0.5`."""
    if isinstance(method, Recognizer) and not isinstance(method, type):
        method = method.name
    text = Path(method).name if isinstance(method, str) else get_object_name(method)
    return _UNSAFE_NAME_CHARACTERS.sub("-", text).strip("-.")


def _make_unique_name(name: str, existing_names: Container[str]) -> str:
    numbered_names = (f"{name}_{number}" for number in count(2))
    return name if name not in existing_names else next(item for item in numbered_names if item not in existing_names)
