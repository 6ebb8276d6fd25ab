"""Verification of each word of a segment. It uses the same models for every engine."""

import math
from collections.abc import Mapping, Sequence, Set

from earguard.detectors.base import RestoredTranscript, WordEvidence, WordVerification
from earguard.detectors.witness.alternatives import Edit, iter_alternatives
from earguard.detectors.witness.confidence import HypothesisComparison, compare_hypothesis, estimate_confidences
from earguard.detectors.witness.config import WitnessConfig
from earguard.detectors.witness.contrastive import ContrastiveResult, run_contrastive_test
from earguard.detectors.witness.correction import apply_edits, get_written_indices
from earguard.detectors.witness.hypotheses import find_confirmed_text
from earguard.detectors.witness.inference import InferenceCache
from earguard.detectors.witness.language_id import ENGLISH
from earguard.detectors.witness.leads import LeadScorer
from earguard.detectors.witness.model_inputs import CTC_DENOISED, VERIFIER_INPUT, ModelInput
from earguard.detectors.witness.replacement_check import is_replacement_contradicted
from earguard.detectors.witness.support import has_similar_hypothesis, is_vetoed
from earguard.detectors.witness.word_config import WordVerificationConfig
from earguard.recognizers.base import Transcript
from earguard.text.spoken_form import SpokenText, to_spoken_text


def verify_words(
    cache: InferenceCache, transcript: Transcript, critical_words: Set[str], threshold: float, config: WitnessConfig
) -> WordVerification:
    """Return each word's times and confidence, and the result of the contrastive tests."""
    text = transcript.text
    language = transcript.language
    is_english = language == ENGLISH
    ctc_text = cache.decode_greedy(CTC_DENOISED, ENGLISH).text if is_english else ""
    spoken = to_spoken_text(text, ctc_text, language)

    confidence_model = config.english_confidence if is_english else config.non_english_confidence
    model_inputs = [*(term.input for term in confidence_model.terms), VERIFIER_INPUT]
    hypotheses = {model_input: cache.decode_greedy(model_input, language, text) for model_input in model_inputs}
    hint = " ".join([ctc_text, *spoken.words])
    comparisons = {key: compare_hypothesis(spoken, hypothesis, hint) for key, hypothesis in hypotheses.items()}
    confidences = estimate_confidences(spoken, comparisons, confidence_model)

    independent_hypotheses = [hypotheses[key] for key in hypotheses if not cache.is_protected_model(key)]
    independent_texts = [hypothesis.text for hypothesis in independent_hypotheses]
    support_config = config.word_verification.support
    is_similar = has_similar_hypothesis(transcript, independent_texts, support_config)
    times_s = cache.align_words(transcript).tolist()
    can_refute = not is_similar and math.isfinite(threshold)
    if can_refute and find_confirmed_text(independent_hypotheses, config.speech_presence):
        words = [WordEvidence(start_s, end_s, 0.0, is_contradicted=True) for start_s, end_s in times_s]
        return WordVerification(tuple(words), is_refuted=True)

    scorer = LeadScorer(cache, spoken.words, language, [text, *(hypothesis.text for hypothesis in hypotheses.values())])
    has_support = is_similar and not is_vetoed(text, hypotheses[VERIFIER_INPUT], scorer, support_config)
    margins, disputed_edits = _run_tests(scorer, comparisons, critical_words, threshold, config.word_verification)
    contradictions = sorted((edit for edit in margins if margins[edit] > threshold), key=margins.__getitem__)
    corrections, contradicted_indices = _select_disjoint_edits(spoken, contradictions[::-1])
    disputed_indices = {index for edit in disputed_edits for index in get_written_indices(spoken, edit)}

    words = []
    for index, (start_s, end_s) in enumerate(times_s):
        is_contradicted = index in contradicted_indices
        confidence = 0.0 if is_contradicted else confidences.get(index)
        is_disputed = index in disputed_indices or not has_support
        words.append(WordEvidence(start_s, end_s, confidence, is_contradicted, is_disputed))

    correction = None
    if corrections:
        corrected_text = apply_edits(text, spoken, corrections, language)
        if is_replacement_contradicted(cache, transcript, corrected_text, critical_words, config.word_verification):
            corrected_text = ""
        correction = RestoredTranscript(corrected_text, cache.align_words(Transcript(corrected_text, language)))
    return WordVerification(tuple(words), max(margins.values(), default=0.0), correction, has_support)


def _run_tests(
    scorer: LeadScorer,
    comparisons: Mapping[ModelInput, HypothesisComparison],
    critical_words: Set[str],
    threshold: float,
    config: WordVerificationConfig,
) -> ContrastiveResult:
    """Return the highest margin of each edit over the tests of the transcript's language."""
    combined = ContrastiveResult({}, set())
    if not scorer.words:
        return combined
    for test in config.get_tests(scorer.language):
        if threshold > test.max_word_threshold:
            continue
        sources = comparisons if test.source is None else [test.source]
        hypothesis_edits = [edit for source in sources for edit in comparisons[source].edits]
        alternatives = iter_alternatives(scorer.words, hypothesis_edits, scorer.language)
        result = run_contrastive_test(test, scorer, alternatives, critical_words, config.max_alternatives)
        combined.disputed_edits.update(result.disputed_edits)
        for edit, margin in result.margins.items():
            combined.margins[edit] = max(margin, combined.margins.get(edit, 0.0))
    return combined


def _select_disjoint_edits(spoken: SpokenText, edits: Sequence[Edit]) -> tuple[list[Edit], set[int]]:
    """Return the edits that share no written word with an earlier one, and the indices of their written words."""
    selected_edits = []
    selected_indices: set[int] = set()
    for edit in edits:
        written_indices = get_written_indices(spoken, edit)
        if selected_indices.isdisjoint(written_indices):
            selected_edits.append(edit)
            selected_indices.update(written_indices)
    return selected_edits, selected_indices
