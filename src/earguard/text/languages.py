"""The language codes and names that Whisper supports."""

import json
import re
from pathlib import Path

from earguard.errors import UsageError

_NAMES_BY_CODE: dict[str, list[str]] = json.loads(Path(__file__).with_suffix(".json").read_bytes())
"""The lowercase English names of each language, with the usual one first."""
_CODES_BY_NAME = {name: code for code, names in _NAMES_BY_CODE.items() for name in names}
_SUBTAG_SEPARATOR = re.compile("[-_]")
_AUTOMATIC_LANGUAGE = "auto"
_CODE_ALIASES = {"nb": "no", "jv": "jw", "iw": "he", "in": "id", "ji": "yi", "fil": "tl"}
"""Current and withdrawn ISO 639 codes for which Whisper has a different one."""


def parse_language(language: str | None) -> str | None:
    """Return `normalize_language_code(language)`, or None if `language` is None, empty or "auto"."""
    if not language or language.lower() == _AUTOMATIC_LANGUAGE:
        return None
    return normalize_language_code(language)


def normalize_language_code(language: str) -> str:
    """Convert a language tag or an English name, such as "en-GB" or "German", to a Whisper language code.

    Raises:
        UsageError: If Whisper does not support `language`.
    """
    primary_subtag = _SUBTAG_SEPARATOR.split(language.lower())[0]
    code = _CODE_ALIASES.get(primary_subtag) or get_language_code(primary_subtag)
    if code not in _NAMES_BY_CODE:
        raise UsageError(f"Whisper does not support the language {language!r}; use a code such as en or de")
    return code


def get_language_code(name: str) -> str:
    """Return the code for a lowercase English language name, or `name` itself if it is unknown."""
    return _CODES_BY_NAME.get(name, name)


def get_language_name(code: str) -> str:
    """Return the lowercase English name for a language code, or `code` itself if it is unknown."""
    return _NAMES_BY_CODE.get(code, [code])[0]


def list_language_codes() -> list[str]:
    """Return the supported codes, sorted."""
    return sorted(_NAMES_BY_CODE)
