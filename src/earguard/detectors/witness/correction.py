"""Application of spoken-form edits to a written transcript, which changes no other word."""

import re
from collections.abc import Sequence

from earguard.detectors.witness.alternatives import Edit
from earguard.text.normalize import find_word_ranges, join_words, normalize_text
from earguard.text.spoken_form import SpokenText

_TRAILING_PUNCTUATION = re.compile(r"[.,;:!?\"')\]]*$")


def get_written_indices(spoken: SpokenText, edit: Edit) -> range:
    """Return the written words that `edit` changes. An insertion belongs to the word before it, if there is one."""
    first_index = edit.start if edit.stop > edit.start else max(edit.start - 1, 0)
    last_index = max(edit.stop - 1, first_index)
    return range(spoken.source_indices[first_index], spoken.source_indices[last_index] + 1)


def apply_edits(text: str, spoken: SpokenText, edits: Sequence[Edit], language: str = "en") -> str:
    """Return `text` with `edits` applied in its own letter case and number format.

    Args:
        text: The written transcript.
        spoken: Its spoken form, to which `edits` refer.
        edits: No two may change the same written word.
        language: The language of `text`.
    """
    word_ranges = find_word_ranges(text)
    is_uppercase = text.isupper()
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.stop), reverse=True):
        written_indices = get_written_indices(spoken, edit)
        positions = [position for position, index in enumerate(spoken.source_indices) if index in written_indices]
        words = (
            *spoken.words[positions[0] : edit.start],
            *edit.replacement,
            *spoken.words[edit.stop : positions[-1] + 1],
        )
        start = word_ranges[written_indices[0]][0]
        end = word_ranges[written_indices[-1]][1]
        replacement = _format_like(join_words(words), text[start:end], language, is_uppercase=is_uppercase)
        has_words = bool(words)
        prefix = text[:start] if has_words else text[:start].rstrip()
        text = prefix + replacement + text[end:]
    return text.strip()


def _format_like(spoken_text: str, original: str, language: str, *, is_uppercase: bool) -> str:
    """Give `spoken_text` the number format, letter case and trailing punctuation of the words that it replaces."""
    text = spoken_text
    if any(character.isdigit() for character in original):
        text = normalize_text(text, language)
    if is_uppercase:
        text = text.upper()
    elif original[0].isupper():
        text = text[:1].upper() + text[1:]
    punctuation = _TRAILING_PUNCTUATION.search(original)
    return text + (punctuation[0] if punctuation else "")
