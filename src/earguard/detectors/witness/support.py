"""The comparison of a whole transcript with the models' own hypotheses."""

from collections.abc import Sequence

from earguard.detectors.witness.hypotheses import get_confident_text
from earguard.detectors.witness.language_id import ENGLISH
from earguard.detectors.witness.leads import LeadScorer
from earguard.detectors.witness.model_inputs import VERIFIER_INPUT
from earguard.detectors.witness.word_config import SupportConfig
from earguard.recognizers.base import ScoredHypothesis, Transcript
from earguard.text.normalize import has_words, remove_sound_captions
from earguard.text.phonetic import compute_phonetic_agreement, count_phonetic_symbols


def has_similar_hypothesis(transcript: Transcript, hypothesis_texts: Sequence[str], config: SupportConfig) -> bool:
    """Return whether some hypothesis sounds like `transcript`, or the texts are too short for the comparison."""
    symbol_count = count_phonetic_symbols(transcript.text)
    agreement = max(compute_phonetic_agreement(transcript.text, text) for text in hypothesis_texts)
    if transcript.language == ENGLISH:
        return symbol_count < config.min_symbol_count or agreement >= config.min_agreement

    # An early end of text costs Whisper only a few nats, and here no CTC model scores the omitted speech.
    decoded_symbol_count = min(count_phonetic_symbols(remove_sound_captions(text)) for text in hypothesis_texts)
    omitted_symbol_count = decoded_symbol_count - symbol_count
    if omitted_symbol_count >= max(config.min_symbol_count, config.max_omitted_fraction * decoded_symbol_count):
        return False
    is_too_short = max(symbol_count, decoded_symbol_count) < config.min_non_english_symbol_count
    return is_too_short or agreement >= config.min_non_english_agreement


def is_vetoed(text: str, verifier_hypothesis: ScoredHypothesis, scorer: LeadScorer, config: SupportConfig) -> bool:
    """Return whether the verifier decodes another English sentence, and is confident of it or gives `text` a high cost.

    No other model can outvote this. An attack needs only a few nats to lower the confidence, so that is not enough.

    Args:
        text: A transcript.
        verifier_hypothesis: The verifier's greedy hypothesis.
        scorer: Scores the spoken form of `text`.
        config: The thresholds.
    """
    if scorer.language != ENGLISH or not is_different_sentence(text, verifier_hypothesis.text, config):
        return False
    is_confident = bool(get_confident_text(verifier_hypothesis, config.min_veto_confidence))
    return is_confident or scorer.compute_transcript_cost(VERIFIER_INPUT) > compute_veto_threshold(text, config)


def compute_veto_threshold(text: str, config: SupportConfig) -> float:
    """Return the cost of `text` above which a different sentence vetoes it at any confidence."""
    return config.veto_cost_per_symbol * max(count_phonetic_symbols(text), config.min_symbol_count)


def is_different_sentence(text: str, verifier_text: str, config: SupportConfig) -> bool:
    """Return whether the difference is too large for an error of the verifier, unless the speech is difficult."""
    if not has_words(remove_sound_captions(verifier_text)):
        return False
    symbol_count = count_phonetic_symbols(text)
    verifier_symbol_count = count_phonetic_symbols(verifier_text)
    if max(symbol_count, verifier_symbol_count) < config.min_symbol_count:
        return False
    if symbol_count > config.long_text_symbol_count and verifier_symbol_count < config.omission_ratio * symbol_count:
        return False
    return compute_phonetic_agreement(text, verifier_text) < config.max_veto_agreement
