"""Phonetic comparison of texts. The phonetic classes are those of English spelling."""

import re
from collections.abc import Sequence

import numpy as np
import regex
from anyascii import anyascii
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from earguard.text.normalize import split_words
from earguard.text.verbalize import verbalize_text

# The rules apply in order, and map each spelling to one letter per broad phonetic class.
_REWRITE_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        ("[ ']|gh|(?<=..)e$", ""),  # Separators and silent letters.
        ("ph|v", "f"),  # Labiodental fricatives.
        ("[sc]h|c(?=[eiy])|[zxj]", "s"),  # Sibilants.
        ("th|d", "t"),  # Dental and alveolar obstruents.
        ("[cqg]", "k"),  # Velar stops.
        ("b", "p"),  # Bilabial stops.
        ("m", "n"),  # Nasals.
        ("wh|[aeiouyw]", "a"),  # Vowels and glides.
        (r"(.)\1+", r"\1"),  # Repeated classes.
    )
]
_NON_LATIN_CHARACTERS = regex.compile(r"[^\p{Latin}\p{Common}\p{Inherited}]+")


def compute_phonetic_keys(text: str, hint: str = "", *, romanizes: bool = False) -> list[str]:
    """Return a Soundex-like key for each word. A recognition error changes few classes; an unrelated text, most.

    Args:
        text: The text to encode.
        hint: Selects among the pronunciations of a number, as in `verbalize_text`.
        romanizes: Whether to transliterate other scripts. Their homophones then have equal keys, and so do the right
            sounds in the wrong script, which small Whisper models often output.
    """
    words = map(_romanize_word, split_words(text)) if romanizes else split_words(text)
    return [_encode_word(verbalize_text(word, hint)) for word in words]


def count_phonetic_errors(
    text: str, hypothesis: str, weights: NDArray[np.float64], *, romanizes: bool = False
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Align the phonetic keys of two texts, and attribute each edit to a word of `text`.

    Args:
        text: The transcript under test.
        hypothesis: The transcript to compare it with.
        weights: The weight of an edit in each word of `hypothesis`, shape (hypothesis words,).
        romanizes: As in `compute_phonetic_keys`.

    Returns:
        The weighted edit counts, and the alignment lengths (key length plus insertions). Both have shape
        (text words + 1,), where the last element covers insertions after the end of `text`.
    """
    text_keys = compute_phonetic_keys(text, hypothesis, romanizes=romanizes)
    hypothesis_keys = compute_phonetic_keys(hypothesis, text, romanizes=romanizes)
    text_word_indices = _map_offsets_to_words(text_keys)
    hypothesis_word_indices = _map_offsets_to_words(hypothesis_keys)
    # An edit after the end of the hypothesis has the mean weight.
    weights = np.append(weights, weights.mean() if len(weights) else 1.0)
    weighted_errors = np.zeros(len(text_keys) + 1)
    alignment_lengths = np.array([*map(len, text_keys), 0], np.float64)
    for edit in Levenshtein.editops("".join(text_keys), "".join(hypothesis_keys)):
        word_index = text_word_indices[edit.src_pos]
        weighted_errors[word_index] += weights[hypothesis_word_indices[edit.dest_pos]]
        if edit.tag == "insert":
            alignment_lengths[word_index] += 1
    return weighted_errors, alignment_lengths


def compute_phonetic_agreement(first: str, second: str) -> float:
    """Return the similarity of the phonetic keys of two texts, from 0 to 1. Unrelated texts have about 0.4."""
    return Levenshtein.normalized_similarity(*_join_keys(first, second, romanizes=True))


def count_phonetic_symbols(text: str) -> int:
    """Return the length of `text` as `compute_phonetic_agreement` compares it."""
    return sum(map(len, compute_phonetic_keys(text, romanizes=True)))


def compute_phonetic_distance(first: str, second: str) -> int:
    """Return the edit distance between the phonetic keys of two texts."""
    return Levenshtein.distance(*_join_keys(first, second, romanizes=False))


def _join_keys(first: str, second: str, *, romanizes: bool) -> tuple[str, str]:
    first_keys = compute_phonetic_keys(first, second, romanizes=romanizes)
    second_keys = compute_phonetic_keys(second, first, romanizes=romanizes)
    return "".join(first_keys), "".join(second_keys)


def _romanize_word(word: str) -> str:
    return str(_NON_LATIN_CHARACTERS.sub(lambda match: anyascii(match[0]), word))


def _encode_word(word: str) -> str:
    for pattern, replacement in _REWRITE_RULES:
        word = pattern.sub(replacement, word)
    return word


def _map_offsets_to_words(keys: Sequence[str]) -> NDArray[np.intp]:
    """Return the word index for each offset in the concatenated keys. The end offset maps to `len(keys)`."""
    return np.arange(len(keys) + 1).repeat([*map(len, keys), 1])
