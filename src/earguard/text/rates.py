"""Word and character error rates. `earguard.text.rates.cer` is public API."""

from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from earguard.text.normalize import normalize_text


def compute_error_rate(reference: Sequence[str], hypothesis: Sequence[str]) -> float:
    """Return the edit distance divided by `max(1, len(reference))`, without normalizing the text."""
    return Levenshtein.distance(reference, hypothesis) / max(1, len(reference))


def wer(reference: str, hypothesis: str, language: str = "en") -> float:
    """Return the word error rate of the normalized texts. For an empty reference, it is the insertion count."""
    return compute_error_rate(normalize_text(reference, language).split(), normalize_text(hypothesis, language).split())


def cer(reference: str, hypothesis: str, language: str = "en") -> float:
    """Return the character error rate of the normalized texts. For an empty reference, it is the insertion count."""
    return compute_error_rate(normalize_text(reference, language), normalize_text(hypothesis, language))


def compute_bounded_cer(first: str, second: str, language: str = "en") -> float:
    """Return the edit distance of the normalized texts divided by the longer length, which is in [0, 1]."""
    return Levenshtein.normalized_distance(normalize_text(first, language), normalize_text(second, language))


def count_word_errors(reference: str, hypothesis: str, language: str = "en") -> tuple[int, int]:
    """Return the edit distance and the reference length, in words of the normalized texts."""
    reference_words = normalize_text(reference, language).split()
    return Levenshtein.distance(reference_words, normalize_text(hypothesis, language).split()), len(reference_words)


def count_character_errors(reference: str, hypothesis: str, language: str = "en") -> tuple[int, int]:
    """Return the edit distance and the reference length, in characters of the normalized texts."""
    normalized_reference = normalize_text(reference, language)
    return Levenshtein.distance(normalized_reference, normalize_text(hypothesis, language)), len(normalized_reference)
