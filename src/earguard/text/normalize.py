"""Text normalization and word tokenization."""

import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from typing import cast

import regex

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED_SCRIPTS}]")
_WORD = regex.compile(rf"[^\s\w]*[{_UNSPACED_SCRIPTS}][\p{{M}}\p{{P}}]*|[^\s{_UNSPACED_SCRIPTS}]+")
"""One character of an unspaced script with its marks and punctuation, or a run of other non-space characters."""
_SPACE_IN_UNSPACED_SCRIPT = regex.compile(f"(?<=[{_UNSPACED_SCRIPTS}]) (?=[{_UNSPACED_SCRIPTS}])")
_BRACKET = regex.compile(r"[()\[\]<>]")
_LONG_DIGIT_RUN = regex.compile(r"\d{100}(?=\d)")
_NON_WORD_CHARACTER = regex.compile(r"[^\p{L}\p{N}\p{M}.,]|(?<!\d)[.,]|[.,](?!\d)")
"""Anything except a letter, a number, a mark, or a period or comma between two digits."""
_SOUND_CAPTION = regex.compile(r"\([^()]*\)|\[[^\[\]]*\]|\*[^*]*\*")


def normalize_text(text: str, language: str = "en") -> str:
    """Fold case and remove punctuation. In English, also canonicalize numbers, titles and contractions.

    Bracketed text is kept. Whisper's normalizer would delete it, which would exclude it from verification.
    """
    text = _BRACKET.sub(" ", unicodedata.normalize("NFKC", text).replace("\u2019", "'"))
    if language != "en":
        return " ".join(split_words(_NON_WORD_CHARACTER.sub(" ", text.casefold())))
    # A repetition loop can produce a number that exceeds Python's limit on the digits of a parsed integer.
    text = _LONG_DIGIT_RUN.sub(r"\g<0> ", text)
    return " ".join(word for word in _load_english_normalizer()(text).split() if has_words(word))


def find_word_ranges(text: str) -> list[tuple[int, int]]:
    """Return the start and end index of each word. In a script without spaces, each character is a word."""
    return [match.span() for match in _WORD.finditer(text)]


def split_words(text: str) -> list[str]:
    """Return the words of `text` verbatim, including their punctuation."""
    return [text[start:end] for start, end in find_word_ranges(text)]


def join_words(words: Iterable[str]) -> str:
    """Join words with spaces, except between two characters of a script without spaces."""
    return str(_SPACE_IN_UNSPACED_SCRIPT.sub("", " ".join(words)))


def starts_with_unspaced_script(text: str) -> bool:
    """Return whether the first character belongs to a script that has no spaces between words."""
    return _UNSPACED_CHARACTER.match(text) is not None


def has_words(text: str) -> bool:
    """Return whether `text` contains an alphanumeric character."""
    return any(character.isalnum() for character in text)


def remove_sound_captions(text: str) -> str:
    """Remove non-speech annotations such as "(dog barking)", and collapse whitespace."""
    return " ".join(_SOUND_CAPTION.sub(" ", text).split())


@cache
def _load_english_normalizer() -> Callable[[str], str]:
    # Purification and `--help` do not need this import.
    from whisper_normalizer.english import EnglishTextNormalizer

    normalizer = EnglishTextNormalizer(compat="whisper")
    normalizer.standardize_spellings = str  # Keeps British spellings.
    return cast(Callable[[str], str], normalizer)
