"""Restoration of a flagged transcript by rescoring candidate hypotheses with an ensemble."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache as memoize
from itertools import islice

from earguard.detectors.base import RestoredTranscript
from earguard.detectors.witness.config import RestorationConfig
from earguard.detectors.witness.inference import InferenceCache
from earguard.detectors.witness.language_id import ENGLISH
from earguard.detectors.witness.model_inputs import CTC_DENOISED, CTC_FLOORED, PRIMARY_WHISPER_FLOORED, ModelInput
from earguard.recognizers.base import EncodedAudio, ScoredHypothesis, Transcript
from earguard.text.align import generate_single_edits, merge_edits
from earguard.text.normalize import normalize_text
from earguard.text.rates import compute_bounded_cer
from earguard.text.style import match_style


@dataclass(frozen=True)
class _EnsembleMember:
    encoding: EncodedAudio
    weight: float
    hypothesis: ScoredHypothesis


def restore_transcript(
    cache: InferenceCache, flagged: Transcript, whisper_inputs: Sequence[ModelInput], config: RestorationConfig
) -> RestoredTranscript:
    """Return the candidate with the lowest ensemble cost, formatted and aligned by the protected model.

    The candidates are the members' hypotheses, and the best one with single spans substituted from the others.

    Args:
        cache: The segment.
        flagged: The transcript to replace, and the language to decode in.
        whisper_inputs: The Whisper members of the ensemble. The CTC model joins them for English.
        config: Parameters of the search.
    """
    language = flagged.language
    members = _build_ensemble(cache, language, whisper_inputs, config)
    members = _filter_attacked_members(members, flagged, config)

    @memoize
    def compute_cost(text: str) -> float:
        candidate = Transcript(text, language)
        return sum(member.weight * float(member.encoding.compute_word_costs(candidate).sum()) for member in members)

    hypotheses = dict.fromkeys(cache.format_as_prose(member.hypothesis.text) for member in members)
    best_text, *other_texts = sorted(hypotheses, key=compute_cost)
    # The members tend to err on different words.
    for other_text in other_texts:
        candidates = _list_candidates(best_text, other_text, flagged, config.max_candidates)
        best_text = min([best_text, *candidates], key=compute_cost)
    best_text = _revert_spans(best_text, cache.format_as_prose(flagged.text), flagged, compute_cost, config)

    restored_text = match_style(cache.protected_model.format_text(best_text), flagged.text)
    return RestoredTranscript(restored_text, cache.align_words(Transcript(restored_text, language)))


def _build_ensemble(
    cache: InferenceCache, language: str, whisper_inputs: Sequence[ModelInput], config: RestorationConfig
) -> list[_EnsembleMember]:
    draft = cache.decode_greedy(PRIMARY_WHISPER_FLOORED, language).text
    weights = dict.fromkeys(whisper_inputs, config.whisper_weight)
    if language == ENGLISH:
        weights |= dict.fromkeys((CTC_DENOISED, CTC_FLOORED), config.ctc_weight)
    return [
        _EnsembleMember(cache.encode_audio(model_input), weight, cache.decode_greedy(model_input, language, draft))
        for model_input, weight in weights.items()
    ]


def _filter_attacked_members(
    members: list[_EnsembleMember], flagged: Transcript, config: RestorationConfig
) -> list[_EnsembleMember]:
    """Drop the members that output the flagged text, unless all do.

    If any member outputs a different sentence, also drop those whose output is only similar to the flagged text.
    """
    distances = [compute_bounded_cer(flagged.text, member.hypothesis.text, flagged.language) for member in members]
    max_dropped_cer = 0.0
    for member, distance in zip(members, distances, strict=True):
        has_repetition_loop = not member.hypothesis.confidence.all()
        if distance > config.different_cer and not has_repetition_loop:
            max_dropped_cer = config.similar_cer
    kept_members = [member for member, distance in zip(members, distances, strict=True) if distance > max_dropped_cer]
    return kept_members or members


def _revert_spans(
    text: str, original_text: str, flagged: Transcript, compute_cost: Callable[[str], float], config: RestorationConfig
) -> str:
    """Change each span of `text` back to `original_text` unless it wins clearly, starting with the least clear one."""
    costs = {}
    for candidate in _list_candidates(text, original_text, flagged, config.max_revert_candidates):
        costs[candidate] = compute_cost(candidate) - compute_cost(text)
    reverted_text = text
    for candidate in sorted(costs, key=costs.__getitem__):
        if costs[candidate] > config.revert_margin_nats:
            break
        combined_text = merge_edits(text, [reverted_text, candidate], flagged.language)
        if normalize_text(combined_text, flagged.language) != normalize_text(flagged.text, flagged.language):
            reverted_text = combined_text
    return reverted_text


def _list_candidates(text: str, donor_text: str, flagged: Transcript, max_count: int) -> list[str]:
    """Return up to `max_count` variants of `text` with one span from `donor_text`, except the flagged text itself."""
    normalized_flagged_text = normalize_text(flagged.text, flagged.language)
    candidates = islice(generate_single_edits(text, donor_text, flagged.language), max_count)
    return [
        candidate for candidate in candidates if normalize_text(candidate, flagged.language) != normalized_flagged_text
    ]
