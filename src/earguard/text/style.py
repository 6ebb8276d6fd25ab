"""Conversion of a transcript to the letter case and punctuation of another engine's output."""

import regex

_PUNCTUATION = regex.compile(r"[.,;:!?¿¡\"]+(?=\s|$)|(?<=^|\s)[¿¡\"]+")


def match_style(text: str, reference: str) -> str:
    """Return `text` without the punctuation and the letter case that `reference` lacks."""
    if not reference.isupper() and not reference.islower():
        return text
    if not _PUNCTUATION.search(reference):
        text = " ".join(_PUNCTUATION.sub("", text).split())
    return text.upper() if reference.isupper() else text.lower()
