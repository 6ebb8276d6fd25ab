"""Conversion of written text to its spoken form, without digits or symbols."""

import re
import unicodedata

from num2words import CONVERTER_CLASSES, num2words
from rapidfuzz.fuzz import partial_ratio

_ABBREVIATIONS = {"mr": "mister", "mrs": "missus", "dr": "doctor", "ok": "okay", "etc": "et cetera", "vs": "versus"}
_SYMBOLS = {"$": "dollars", "£": "pounds", "€": "euros", "%": "percent", "&": "and", "+": "plus", "@": "at"}
_EXPANSIONS = _ABBREVIATIONS | _SYMBOLS
_TOKEN = re.compile(
    r"\d+(?:,\d{3})*(?:\.\d+|st|nd|rd|th)?"  # A cardinal, decimal or ordinal number.
    r"|[^\W\d_]+(?:'[^\W\d_]+)*"  # A word, with any internal apostrophes.
    r"|[$£€%&+@]"
)
_CURRENCY_AMOUNT = re.compile(r"([$£€])([\d,.]*\d)")
_ORDINAL_SUFFIX_LETTERS = "stndrh"
_MAX_CARDINAL_DIGITS = 15
_YEAR_DIGIT_COUNTS = (3, 4)
_GROUPED_DIGIT_COUNTS = range(4, 9)
_LEADING_ONE = re.compile("^one(?= (?:hundred|thousand|million))")


def verbalize_text(text: str, hint: str = "") -> str:
    """Return lowercase English words without digits, symbols or diacritics.

    Args:
        text: The written form.
        hint: Another transcript of the same speech. For a number with several pronunciations, such as "1906", the
            one that best matches a substring of `hint` is selected.
    """
    text = _remove_diacritics(text.lower().replace("\u2019", "'"))
    text = _CURRENCY_AMOUNT.sub(r"\2\1", text)  # The currency is spoken after the amount.
    lowercase_hint = hint.lower()
    return " ".join(_verbalize_token(token, lowercase_hint) for token in _TOKEN.findall(text))


def verbalize_cardinal(value: int, language: str) -> str:
    """Return the lowercase name of `value`, or its digits if there is no grammar for `language`."""
    if language not in CONVERTER_CLASSES or len(str(value)) > _MAX_CARDINAL_DIGITS:
        return str(value)
    return str(num2words(value, lang=language)).lower()


def _remove_diacritics(text: str) -> str:
    return "".join(
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )


def _verbalize_token(token: str, hint: str) -> str:
    if not token[0].isdigit():
        return _EXPANSIONS.get(token, token)
    candidates = [candidate.replace("-", " ").replace(",", "") for candidate in _list_pronunciations(token)]
    return max(candidates, key=lambda candidate: partial_ratio(candidate, hint))


def _list_pronunciations(number: str) -> list[str]:
    """Return the spoken forms of a number token. The first one is the default."""
    integer_digits, _, fraction_digits = number.rstrip(_ORDINAL_SUFFIX_LETTERS).replace(",", "").partition(".")
    if max(len(integer_digits), len(fraction_digits)) > _MAX_CARDINAL_DIGITS:
        return [_verbalize_digits(integer_digits + fraction_digits)]
    integer = int(integer_digits)
    if number[-1].isalpha():
        ordinals = [num2words(integer, to="ordinal")]
        if len(integer_digits) in _YEAR_DIGIT_COUNTS:
            ordinals.append(f"{num2words(integer // 100)} {num2words(integer % 100, to='ordinal')}")
        return ordinals
    cardinal = num2words(integer)
    if fraction_digits:
        return [
            f"{cardinal} point {_verbalize_digits(fraction_digits)}",
            f"{cardinal} {num2words(int(fraction_digits))}",
        ]
    pronunciations = [cardinal, cardinal.replace(" and ", " "), _verbalize_digits(integer_digits)]
    if len(integer_digits) in _YEAR_DIGIT_COUNTS:
        pronunciations.append(num2words(integer, to="year"))
    if number.isdigit() and len(number) in _GROUPED_DIGIT_COUNTS:
        pronunciations += _list_digit_groupings(number)
    return [
        *pronunciations,
        *(_LEADING_ONE.sub("a", pronunciation) for pronunciation in pronunciations[:2]),
        *(pronunciation.replace("zero", "oh") for pronunciation in pronunciations[2:]),
    ]


def _list_digit_groupings(digits: str) -> list[str]:
    """Return each reading as single digits and pairs, such as "forty seven one ninety two"."""
    if not digits:
        return [""]
    group_lengths = (1, 2) if len(digits) > 1 and digits[0] != "0" else (1,)
    return [
        f"{num2words(int(digits[:length]))} {rest}".strip()
        for length in group_lengths
        for rest in _list_digit_groupings(digits[length:])
    ]


def _verbalize_digits(digits: str) -> str:
    return " ".join(num2words(int(digit)) for digit in digits)
