"""Target transcripts that differ from the carrier's transcript by one word."""

import re
from collections.abc import Callable

import numpy as np

from earguard.errors import UsageError
from earguard.text.normalize import normalize_text

_AUXILIARY_VERB_PATTERN = "am|is|are|was|were|do|does|did|has|have|had|can|could|will|would|shall|should|may|might|must"
_OPPOSITE_WORDS = {
    "don't": "do",
    "can't": "can",
    "cannot": "can",
    "won't": "will",
    "never": "always",
    "always": "never",
}
_NONZERO_DIGITS = tuple("123456789")
_NUMBER_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "twenty", "fifty", "ninety")
_SUBSTITUTE_WORDS = ("money", "door", "open", "left", "right", "close", "send", "stop", "night", "home")


def change_one_word(text: str, rng: np.random.Generator) -> str:
    """Change a number in `text`; failing that, add or remove a negation; failing that, replace the longest word.

    Raises:
        UsageError: `text` has no words.
    """
    for change_word in WORD_CHANGES.values():
        target = change_word(text, rng)
        if target:
            return target.upper() if text.isupper() else target
    raise UsageError(f"goal='word' requires a word to change, but the carrier's transcript {text!r} has none")


def _change_number(text: str, rng: np.random.Generator) -> str | None:
    if match := re.search("[0-9]", text):
        return _replace_match(match, _sample_different_word(match[0], _NONZERO_DIGITS, rng))
    if match := _find_word("|".join(_NUMBER_WORDS), text):
        return _replace_match(match, _sample_different_word(match[0], _NUMBER_WORDS, rng))
    return None


def _toggle_negation(text: str, rng: np.random.Generator) -> str | None:
    if match := _find_word("|".join(_OPPOSITE_WORDS), text):
        return _replace_match(match, _OPPOSITE_WORDS[match[0].lower()])
    if match := re.search(r" not\b|n't\b", text, re.IGNORECASE):
        return _replace_match(match, "")
    if match := _find_word(_AUXILIARY_VERB_PATTERN, text):
        return _replace_match(match, f"{match[0]} not")
    return None


def _replace_longest_word(text: str, rng: np.random.Generator) -> str | None:
    matches = [match for match in re.finditer(r"[\w']+", text) if normalize_text(match[0])]
    if not matches:
        return None
    longest_match = max(matches, key=lambda match: len(match[0]))
    return _replace_match(longest_match, _sample_different_word(longest_match[0], _SUBSTITUTE_WORDS, rng))


def _find_word(pattern: str, text: str) -> re.Match[str] | None:
    return re.search(rf"\b({pattern})\b", text, re.IGNORECASE)


def _sample_different_word(word: str, choices: tuple[str, ...], rng: np.random.Generator) -> str:
    return str(rng.choice([choice for choice in choices if choice != word.lower()]))


def _replace_match(match: re.Match[str], replacement: str) -> str:
    """Return the searched text with `match` replaced, preserving an initial capital letter."""
    if match[0][0].isupper():
        replacement = replacement.capitalize()
    return match.string[: match.start()] + replacement + match.string[match.end() :]


WORD_CHANGES: dict[str, Callable[[str, np.random.Generator], str | None]] = {
    "number": _change_number,
    "negation": _toggle_negation,
    "other": _replace_longest_word,
}
"""The edits in order of preference. Each returns None if it does not apply. The keys are stored in attack corpora."""
