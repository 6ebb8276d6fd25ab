"""Escaping of untrusted text for display."""

import unicodedata

_UNSAFE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
"""Controls, format characters, surrogates, and line and paragraph separators."""
_ZERO_WIDTH_JOINERS = frozenset("\u200c\u200d")
"""Format characters that the orthography of some scripts requires."""


def escape_control_characters(text: str) -> str:
    """Replace control, line-breaking and bidirectional characters with Python escape sequences."""
    return "".join(ascii(character)[1:-1] if _is_unsafe(character) else character for character in text)


def _is_unsafe(character: str) -> bool:
    return unicodedata.category(character) in _UNSAFE_CATEGORIES and character not in _ZERO_WIDTH_JOINERS
