"""A common spoken form of transcripts, in which "$18 million" and "eighteen million dollars" are equal."""

import re
import unicodedata
from dataclasses import dataclass

import regex

from earguard.text.normalize import split_words
from earguard.text.verbalize import verbalize_cardinal, verbalize_text

_CURRENCY_SYMBOLS = ("$", "£", "€")
_SCALE_WORD = re.compile(r"(hundred|thousand|million|billion|trillion)\b", re.IGNORECASE)
_ZERO_MINUTES_OR_CENTS = re.compile(r"(?<=\d)[:.]00(?!\d)")
_DOTTED_NUMBER = re.compile(r"\d\.\d+\.\d")
_AMOUNT_WITH_CENTS = re.compile(r"(?P<symbol>[$£€])(?P<units>[\d,]*\d)\.(?P<cents>\d\d)(?!\d)")
_NON_ENGLISH_TOKEN = regex.compile(r"(?P<number>\d{1,3}(?:\.\d{3}){1,4}\b|\d{1,15})|[€$%]|\p{L}[\p{L}\p{M}']*+")
_PERCENT_NAMES = {
    "de": "prozent",
    "es": "por ciento",
    "fr": "pour cent",
    "it": "per cento",
    "nl": "procent",
    "pt": "por cento",
}
_CURRENCY_NAMES = {"€": "euro", "$": "dollar"}


@dataclass(frozen=True)
class SpokenText:
    """Lowercase words without punctuation, digits or symbols."""

    words: tuple[str, ...]
    source_indices: tuple[int, ...]
    """For each spoken word, the index of its written word in `split_words(text)`."""


def to_spoken_text(text: str, hint: str = "", language: str = "en") -> SpokenText:
    """Verbalize a text. Outside English, every number is read as a cardinal, and `hint` is not used.

    Args:
        text: The written form.
        hint: Another transcript of the same speech, which selects among the pronunciations of a number.
        language: The language code of `text`.
    """
    written_words = split_words(text)
    if language == "en":
        spoken_forms = [
            verbalize_text(_expand_notation(word, hint), hint) for word in _move_currency_symbols(written_words)
        ]
    else:
        spoken_forms = [_verbalize_non_english(word, language) for word in written_words]
    words: list[str] = []
    source_indices: list[int] = []
    for index, spoken_form in enumerate(spoken_forms):
        spoken_words = spoken_form.split()
        words += spoken_words
        source_indices += [index] * len(spoken_words)
    return SpokenText(tuple(words), tuple(source_indices))


def _verbalize_non_english(word: str, language: str) -> str:
    symbol_names = _CURRENCY_NAMES | {"%": _PERCENT_NAMES.get(language, "")}
    spoken_words = []
    for match in _NON_ENGLISH_TOKEN.finditer(unicodedata.normalize("NFKC", word).lower().replace("\u2019", "'")):
        if match["number"]:
            spoken_words.append(verbalize_cardinal(int(match[0].replace(".", "")), language).replace("-", " "))
        else:
            spoken_words.append(symbol_names.get(match[0], match[0].rstrip("'")))
    return " ".join(spoken_words)


def _move_currency_symbols(words: list[str]) -> list[str]:
    """Rewrite "$18", "million" as "18", "million $", which is the spoken order."""
    words = list(words)
    for index in range(len(words) - 1):
        if words[index].startswith(_CURRENCY_SYMBOLS) and _SCALE_WORD.match(words[index + 1]):
            words[index + 1] += f" {words[index][0]}"
            words[index] = words[index][1:]
    return words


def _expand_notation(word: str, hint: str) -> str:
    """Rewrite the parts of times, amounts and section numbers that `verbalize_text` would read literally."""

    def expand_cents(match: re.Match[str]) -> str:
        short_form = f"{match['units']} {match['cents']}"
        if verbalize_text(short_form) in hint.lower():
            return f"{short_form} {match['symbol']}"
        cents = f"{int(match['cents'])} cents"
        return cents if match["units"] == "0" else f"{match['units']} {match['symbol']} and {cents}"

    if _DOTTED_NUMBER.search(word):
        return word.rstrip(".").replace(".", " point " if "point" in hint.lower() else " ")
    word = _ZERO_MINUTES_OR_CENTS.sub("", word)
    return _AMOUNT_WITH_CENTS.sub(expand_cents, word)
