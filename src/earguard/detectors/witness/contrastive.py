"""The contrastive test, which finds the edits of a transcript that the audio clearly supports.

A threshold on the cost of one text must allow for the models' own errors, which cost about as much as a changed word.
Comparing two texts that differ in one span cancels the costs that they share.
"""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from earguard.detectors.witness.alternatives import Edit
from earguard.detectors.witness.leads import LeadScorer
from earguard.detectors.witness.word_config import ContrastiveTest
from earguard.text.critical_words import is_critical_change
from earguard.text.phonetic import compute_phonetic_distance


class ContrastiveResult(NamedTuple):
    margins: dict[Edit, float]
    """For each edit whose weighted lead exceeds its threshold, the excess in nats."""
    disputed_edits: set[Edit]
    """The edits in `margins`, the critical ones that lead at all, and those that were not scored."""


def run_contrastive_test(
    test: ContrastiveTest, scorer: LeadScorer, alternatives: Iterable[Edit], critical_words: Set[str], max_count: int
) -> ContrastiveResult:
    """Score `alternatives`.

    Args:
        test: The weights and thresholds.
        scorer: The transcript and its segment.
        alternatives: The edits to test.
        critical_words: The user's additional critical words.
        max_count: The most edits to score, which bounds the time.
    """
    words = scorer.words
    candidates = []
    for edit in dict.fromkeys(alternatives):
        is_critical = is_critical_change(words, edit.apply_to(words), critical_words, scorer.language)
        if is_critical or _compute_distance(words, edit) >= test.min_phonetic_distance:
            candidates.append((edit, is_critical))
    candidates.sort(key=lambda candidate: not candidate[1])

    result = ContrastiveResult({}, {edit for edit, _ in candidates[max_count:]})
    for edit, is_critical in candidates[:max_count]:
        min_gate_lead = test.min_critical_gate_lead if is_critical else test.min_ordinary_gate_lead
        if scorer.compute_lead(test.terms[0].input, edit) < min_gate_lead:
            continue
        lead = sum(term.weight * scorer.compute_lead(term.input, edit) for term in test.terms)
        threshold = test.compute_threshold(edit.word_count, scorer.count_extra_tokens(edit), is_critical=is_critical)
        if lead > threshold:
            result.margins[edit] = lead - threshold
        if edit in result.margins or (is_critical and lead > threshold - test.critical_threshold):
            result.disputed_edits.add(edit)
    return result


def _compute_distance(words: Sequence[str], edit: Edit) -> int:
    return compute_phonetic_distance(" ".join(words[edit.start : edit.stop]), " ".join(edit.replacement))
