"""Localization: whether a defense's spans identify the word that an attack changed."""

from collections import Counter
from collections.abc import Iterable

from earguard.bench.experiment import ExperimentResults
from earguard.bench.metrics.statistics import estimate_proportion
from earguard.bench.records import ClipRecord, group_by_attack
from earguard.guard.result import Span
from earguard.report.tables import Cell, Table
from earguard.text.normalize import normalize_text, split_words

_MAX_SPAN_WORD_COUNT = 3


def build_localization_table(results: ExperimentResults) -> Table:
    word_attacks = [record for record in results.select_non_adaptive() if record.goal == "word"]
    records_by_attack = group_by_attack(word_attacks)
    rows: list[list[Cell]] = []
    if records_by_attack:
        for defense_name in results.defenses_with_verdicts:
            cells = [_estimate_localization_rate(records, defense_name) for records in records_by_attack.values()]
            rows.append([defense_name, *cells])
    note = f"Word attacks that are detected, with the changed word in a span of at most {_MAX_SPAN_WORD_COUNT} words."
    return Table("Located", note, ("Defence", *records_by_attack), rows)


def is_change_located(clean_transcript: str, target: str, spans: Iterable[Span], language: str) -> bool:
    """Return whether one short span contains all the words that the attack changed.

    Inserted or substituted words must be in the span's `heard`. If words were only deleted, they must be in its `text`.
    """
    clean_words = _count_words(clean_transcript, language)
    target_words = _count_words(target, language)
    inserted_words = target_words - clean_words
    short_spans = [span for span in spans if _is_short(span)]
    if inserted_words:
        return any(inserted_words <= _count_words(span.heard, language) for span in short_spans)
    deleted_words = clean_words - target_words
    return any(deleted_words <= _count_words(span.text, language) for span in short_spans)


def _estimate_localization_rate(records: Iterable[ClipRecord], defense_name: str) -> Cell:
    outcomes = []
    for record in records:
        spans = record.get_decision(defense_name).spans
        outcomes.append(is_change_located(record.clean_transcript, record.target or "", spans, record.language))
    return estimate_proportion(outcomes)


def _is_short(span: Span) -> bool:
    return max(len(split_words(span.heard)), len(split_words(span.text))) <= _MAX_SPAN_WORD_COUNT


def _count_words(text: str, language: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for word in split_words(text):
        counts.update(normalize_text(word, language).split())
    return counts
