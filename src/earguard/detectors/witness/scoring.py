"""Evaluation of a scoring plan on one segment."""

import numpy as np

from earguard.detectors.witness.config import CusumConfig, ScoringMethod, ScoringPlan, ScoringTerm
from earguard.detectors.witness.cusum import WordCosts, combine_costs
from earguard.detectors.witness.inference import InferenceCache
from earguard.detectors.witness.language_id import compute_language_cost
from earguard.recognizers.base import Transcript
from earguard.text.normalize import split_words
from earguard.text.phonetic import count_phonetic_errors


def score_transcript(
    cache: InferenceCache, transcript: Transcript, plan: ScoringPlan, config: CusumConfig, *, is_language_detected: bool
) -> float:
    """Return the anomaly score of `transcript`.

    Args:
        cache: The segment.
        transcript: The text to score, and its language.
        plan: The terms of the score.
        config: Parameters of the CUSUM statistic.
        is_language_detected: Whether the recognizer chose the language, which an attack can then influence.
    """
    term_costs = [_compute_term_costs(cache, transcript, term, config) for term in plan.terms]
    score = combine_costs(plan, term_costs, config)
    if plan.has_language_cost and is_language_detected:
        score += sum(term.weight * compute_language_cost(cache, term.input, transcript.language) for term in plan.terms)
    return score


def _compute_term_costs(
    cache: InferenceCache, transcript: Transcript, term: ScoringTerm, config: CusumConfig
) -> WordCosts:
    if term.method is ScoringMethod.FORCED_DECODING:
        costs = cache.encode_audio(term.input).compute_word_costs(transcript)
        # UTF-8 bytes measure the amount of speech about equally in every script. A space or the end of text adds 1.
        byte_counts = [len(word.encode()) + 1 for word in split_words(transcript.text)]
        lengths = np.array([*byte_counts, 1], np.float64)
        smoothing_length = config.smoothing_bytes
    else:
        decode = cache.decode_by_utterance if term.decodes_by_utterance else cache.decode_greedy
        hypothesis = decode(term.input, transcript.language, transcript.text)
        is_weighted = term.method is ScoringMethod.WEIGHTED_PHONETIC_DISTANCE
        # Words in a repetition loop have a confidence of 0, and are ignored.
        weights = np.sqrt(hypothesis.confidence) if is_weighted else np.sign(hypothesis.confidence)
        costs, lengths = count_phonetic_errors(transcript.text, hypothesis.text, weights, romanizes=not is_weighted)
        smoothing_length = config.smoothing_symbols
    return WordCosts(
        costs=term.weight * costs,
        drift=term.weight * term.drift * lengths,
        length=float(lengths.sum()) + smoothing_length,
    )
