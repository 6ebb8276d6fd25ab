"""Tests of whether the models' own hypotheses are confident, and confirm each other."""

from collections.abc import Iterable
from statistics import geometric_mean

from earguard.detectors.witness.config import SpeechPresenceConfig
from earguard.recognizers.base import ScoredHypothesis
from earguard.text.normalize import has_words, remove_sound_captions
from earguard.text.phonetic import compute_phonetic_agreement

_MIN_CONFIDENCE = 1e-6


def get_confident_text(hypothesis: ScoredHypothesis, min_confidence: float) -> str:
    """Return the text without sound captions, or "" if it has no words or a mean word confidence below the minimum."""
    text = remove_sound_captions(hypothesis.text)
    is_confident = has_words(text) and geometric_mean(hypothesis.confidence + _MIN_CONFIDENCE) >= min_confidence
    return text if is_confident else ""


def confirms_text(hypothesis: ScoredHypothesis, text: str, config: SpeechPresenceConfig) -> bool:
    """Return whether `hypothesis` is confident and sounds like `text`."""
    own_text = get_confident_text(hypothesis, config.intelligible_confidence)
    return bool(own_text) and compute_phonetic_agreement(text, own_text) >= config.intelligible_agreement


def find_confirmed_text(hypotheses: Iterable[ScoredHypothesis], config: SpeechPresenceConfig) -> str:
    """Return the first confident hypothesis that a later one confirms, or an empty string."""
    confident_texts: list[str] = []
    for hypothesis in hypotheses:
        for earlier_text in confident_texts:
            if confirms_text(hypothesis, earlier_text, config):
                return earlier_text
        if text := get_confident_text(hypothesis, config.intelligible_confidence):
            confident_texts.append(text)
    return ""
