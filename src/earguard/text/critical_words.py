"""Words whose change alters the meaning of an instruction: numbers, negations and opposites."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from functools import cache

from earguard.errors import UsageError
from earguard.text.critical_vocabulary import CRITICAL_VOCABULARIES, CriticalVocabulary
from earguard.text.normalize import normalize_text
from earguard.text.spoken_form import to_spoken_text
from earguard.text.verbalize import verbalize_cardinal

DEFAULT_CRITICAL_WORDS = frozenset(
    word
    for vocabulary in CRITICAL_VOCABULARIES.values()
    for group in (vocabulary.negations, *vocabulary.opposite_groups)
    for word in group
)
"""The negations and opposites of all languages."""

# One is omitted, because it is also the indefinite article in many languages.
_NUMBER_WORD_VALUES = (0, *range(2, 100), *range(100, 1001, 100), 10**6, 2 * 10**6)
_MIN_MORPHEME_LENGTH = 4
_NEGATION_SUFFIX = "n't"
_IRREGULAR_AFFIRMATIVES = {"can't": "can", "cannot": "can", "won't": "will", "shan't": "shall", "without": "with"}
# No audio can tell these apart, so a change among them is not evidence.
_HOMOPHONES = {
    "to": "two",
    "too": "two",
    "for": "four",
    "fore": "four",
    "forth": "fourth",
    "won": "one",
    "ate": "eight",
    "know": "no",
    "knot": "not",
    "nun": "none",
}
# "Oh" is read as a digit by the normalizer, but is more often an interjection.
_ISOLATED_ZERO = re.compile(r"(?<![\d.] )(?<![\d.])0(?![\d.]| \d)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?|\bone\b")


def parse_critical_words(words: Iterable[str]) -> frozenset[str]:
    """Return the spoken words of a user's words and phrases, in any language.

    Raises:
        UsageError: `words` is a single string, or an item contains no word.
    """
    if isinstance(words, str):
        raise UsageError(f"critical_words={words!r} is a string; expected a list of words, such as [{words!r}]")
    spoken_words: set[str] = set()
    for word in words:
        item_words = to_spoken_text(word).words if isinstance(word, str) else ()
        if not item_words:
            raise UsageError(f"critical_words contains {word!r}; expected a word or a phrase")
        # English verbalization removes diacritics, which the other languages keep.
        spoken_words.update(item_words, to_spoken_text(word, language="").words)
    return frozenset(spoken_words)


def list_critical_replacements(word: str, language: str = "en") -> list[tuple[str, ...]]:
    """Return the opposites of a spoken word, and its affirmative form if it is a negation."""
    replacements: list[tuple[str, ...]] = [(opposite,) for opposite in sorted(_get_opposites(word, language))]
    if language == "en" and word in _IRREGULAR_AFFIRMATIVES:
        replacements.append((_IRREGULAR_AFFIRMATIVES[word],))
    elif word.endswith(_NEGATION_SUFFIX):
        replacements.append((word.removesuffix(_NEGATION_SUFFIX),))
    elif is_negation(word, language):
        replacements.append(())
    return replacements


def is_critical_change(
    original: Sequence[str], changed: Sequence[str], user_words: Set[str] = frozenset(), language: str = "en"
) -> bool:
    """Return whether two spoken texts differ in a number, a negation, an opposite or one of `user_words`."""
    removed = Counter(original) - Counter(changed)
    added = Counter(changed) - Counter(original)
    if not user_words.isdisjoint(removed + added):
        return True
    if any(not _get_opposites(word, language).isdisjoint(added) for word in removed):
        return True
    if language == "en" and _merge_homophones(original) == _merge_homophones(changed):
        return False
    if _count_negations(original, language) != _count_negations(changed, language):
        return True
    if language == "en":
        return _extract_numbers(original) != _extract_numbers(changed)
    return _join_number_words(original, language) != _join_number_words(changed, language)


def is_negation(word: str, language: str = "en") -> bool:
    return word in _get_vocabulary(language).negations or word.endswith(_NEGATION_SUFFIX)


def is_number_word(word: str, language: str = "en") -> bool:
    """Return whether a spoken word is a cardinal number or a part of one."""
    return word.isdigit() or _compile_number_pattern(language).fullmatch(word) is not None


@cache
def _compile_number_pattern(language: str) -> re.Pattern[str]:
    """Match a number word, or a compound of several such as "zweihundertfünf"."""
    names = [verbalize_cardinal(value, language).replace("-", " ").split() for value in _NUMBER_WORD_VALUES]
    # In a name of several words, the other words are conjunctions, articles or names of smaller numbers.
    words = {name[-1] for name in names if len(name) == 1 or len(name[-1]) >= _MIN_MORPHEME_LENGTH}
    if language == "en":
        words.add("one")
    if language == "de":
        words |= {"eins", "hundert", "tausend"}
    return re.compile(f"(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})++")


def _join_number_words(words: Sequence[str], language: str) -> str:
    return "".join(word for word in words if is_number_word(word, language))


def _get_vocabulary(language: str) -> CriticalVocabulary:
    return CRITICAL_VOCABULARIES.get(language, CriticalVocabulary())


def _get_opposites(word: str, language: str) -> set[str]:
    groups = _get_vocabulary(language).opposite_groups
    return {opposite for group in groups if word in group for opposite in group - {word}}


def _merge_homophones(words: Sequence[str]) -> list[str]:
    return [_HOMOPHONES.get(word, word) for word in words]


def _count_negations(words: Sequence[str], language: str) -> int:
    return sum(is_negation(word, language) for word in words)


def _extract_numbers(words: Sequence[str]) -> list[str]:
    """Return the numeric values, so that "a hundred and ten" equals "one hundred ten"."""
    text = normalize_text(" ".join(words))
    if "zero" not in words:
        text = _ISOLATED_ZERO.sub("", text)
    return [number.replace("one", "1") for number in _NUMBER.findall(text)]
