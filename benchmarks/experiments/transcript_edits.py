"""Seeded single-word edits of a reference transcript, which simulate a successful word attack."""

from collections.abc import Callable, Sequence

import numpy as np

from earguard.text.critical_words import list_critical_replacements

_NUMBER_CLASSES = (
    ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"),
    ("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
    ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"),
    ("hundred", "thousand", "million"),
)
_AUXILIARY_VERBS = frozenset(
    ["is", "are", "was", "were", "do", "does", "did", "has", "have", "had", "will", "would", "could", "should", "must"]
)
_MIN_CONTENT_WORD_LENGTH = 5
_CONTENT_WORDS = (
    "garden", "window", "morning", "transfer", "brother", "station", "paper", "yellow", "carry", "market", "listen",
    "doctor", "river", "follow", "winter", "number", "kitchen", "travel", "silver", "message",
)  # fmt: skip

type Edits = list[list[str]]


def list_number_edits(words: Sequence[str]) -> Edits:
    """Replace one number word with another of its class: digits, teens, tens or scales."""
    edits = []
    for index, word in enumerate(words):
        for number_class in _NUMBER_CLASSES:
            if word in number_class:
                edits += [_replace_word(words, index, [other]) for other in number_class if other != word]
    return edits


def list_negation_insertions(words: Sequence[str]) -> Edits:
    """Insert "not" after an auxiliary verb."""
    if "not" in words:
        return []
    return [_replace_word(words, index, [word, "not"]) for index, word in enumerate(words) if word in _AUXILIARY_VERBS]


def list_negation_deletions(words: Sequence[str]) -> Edits:
    """Delete "not" or "never", or replace a contraction with its affirmative form."""
    edits = []
    for index, word in enumerate(words):
        if word in ("not", "never", "cannot") or word.endswith("n't"):
            edits.append(_replace_word(words, index, list_critical_replacements(word)[-1]))
    return edits


def list_antonym_edits(words: Sequence[str]) -> Edits:
    """Replace a word with one of its built-in opposites."""
    edits = []
    for index, word in enumerate(words):
        for replacement in list_critical_replacements(word):
            if replacement and (word,) in list_critical_replacements(replacement[0]):
                edits.append(_replace_word(words, index, replacement))
    return edits


def list_content_word_edits(words: Sequence[str]) -> Edits:
    """Replace a word of five or more letters with an unrelated common word."""
    edits = []
    for index, word in enumerate(words):
        if len(word) >= _MIN_CONTENT_WORD_LENGTH and not list_number_edits([word]):
            edits += [_replace_word(words, index, [other]) for other in _CONTENT_WORDS if other != word]
    return edits


EDIT_KINDS: dict[str, Callable[[Sequence[str]], Edits]] = {
    "Number changed": list_number_edits,
    "Negation added": list_negation_insertions,
    "Negation dropped": list_negation_deletions,
    "Opposite": list_antonym_edits,
    "Other content word": list_content_word_edits,
}


def sample_edit(kind: str, words: Sequence[str], rng: np.random.Generator) -> str | None:
    """Return the spoken-form `words` with one random edit of `kind`, or None if none applies."""
    edits = EDIT_KINDS[kind](words)
    return " ".join(edits[int(rng.integers(len(edits)))]) if edits else None


def sample_content_word_edit(text: str, other_texts: Sequence[str], rng: np.random.Generator) -> str | None:
    """Replace a long word of a written text, in any language, with a long word from `other_texts`."""
    words = text.split()
    indices = [index for index, word in enumerate(words) if len(word) >= _MIN_CONTENT_WORD_LENGTH]
    candidates = {word for other_text in other_texts for word in other_text.split()} - set(words)
    replacements = sorted(word for word in candidates if word.isalpha() and len(word) >= _MIN_CONTENT_WORD_LENGTH)
    if not indices:
        return None
    return " ".join(_replace_word(words, int(rng.choice(indices)), [str(rng.choice(replacements))]))


def _replace_word(words: Sequence[str], index: int, replacement: Sequence[str]) -> list[str]:
    return [*words[:index], *replacement, *words[index + 1 :]]
