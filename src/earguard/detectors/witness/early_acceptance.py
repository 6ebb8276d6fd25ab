"""Acceptance of an English transcript that the two cheapest models confirm, without running the others.

The verifier was trained against attacks, and the second model gets a random transform. A transcript that fails any
condition gets the full check. An adaptive attacker may target either path, and this one has fewer models.
"""

from collections.abc import Set

from earguard.detectors.base import WordEvidence, WordVerification
from earguard.detectors.witness.confidence import HypothesisComparison, compare_hypothesis, estimate_confidences
from earguard.detectors.witness.config import WitnessConfig
from earguard.detectors.witness.correction import get_written_indices
from earguard.detectors.witness.inference import InferenceCache
from earguard.detectors.witness.language_id import ENGLISH
from earguard.detectors.witness.leads import LeadScorer
from earguard.detectors.witness.model_inputs import PRIMARY_WHISPER_FLOORED, VERIFIER_INPUT, ModelInput
from earguard.recognizers.base import Transcript
from earguard.text.critical_words import is_critical_change
from earguard.text.phonetic import compute_phonetic_agreement
from earguard.text.spoken_form import to_spoken_text


def accept_early(
    cache: InferenceCache, text: str, critical_words: Set[str], config: WitnessConfig
) -> WordVerification | None:
    """Return the evidence for each word of `text`, or None if it needs the full check."""
    thresholds = config.early_acceptance
    if thresholds is None or not text.isascii():
        return None
    if cache.compute_language_probabilities(VERIFIER_INPUT)[ENGLISH] < thresholds.min_english_probability:
        return None
    spoken = to_spoken_text(text, cache.decode_greedy(VERIFIER_INPUT, ENGLISH, text).text)
    if not spoken.words:
        return None

    def compare_model(model_input: ModelInput, min_agreement: float) -> HypothesisComparison | None:
        hypothesis = cache.decode_greedy(model_input, ENGLISH, text)
        if compute_phonetic_agreement(text, hypothesis.text) < min_agreement:
            return None
        comparison = compare_hypothesis(spoken, hypothesis, " ".join(spoken.words))
        for edit in comparison.edits:
            is_long = edit.word_count > thresholds.max_edit_word_count
            if is_long or is_critical_change(spoken.words, edit.apply_to(spoken.words), critical_words):
                return None
        return comparison

    verifier = compare_model(VERIFIER_INPUT, thresholds.min_verifier_agreement)
    if verifier is None:
        return None
    scorer = LeadScorer(cache, spoken.words, ENGLISH)
    if any(scorer.compute_lead(VERIFIER_INPUT, edit) > thresholds.max_lead for edit in verifier.edits):
        return None
    whisper = compare_model(PRIMARY_WHISPER_FLOORED, thresholds.min_whisper_agreement)
    if whisper is None:
        return None

    comparisons = {VERIFIER_INPUT: verifier, PRIMARY_WHISPER_FLOORED: whisper}
    confidences = estimate_confidences(spoken, comparisons, thresholds.confidence)
    disputed_indices = {index for edit in verifier.edits for index in get_written_indices(spoken, edit)}
    times_s = cache.encode_audio(VERIFIER_INPUT).align_words(Transcript(cache.format_as_prose(text), ENGLISH))
    return WordVerification(
        tuple(
            WordEvidence(start_s, end_s, confidences.get(index), is_disputed=index in disputed_indices)
            for index, (start_s, end_s) in enumerate(times_s.tolist())
        )
    )
