"""Restoration tables: how well a defense recovers the transcript and the audio."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from earguard.bench.config import BENIGN
from earguard.bench.experiment import ExperimentResults
from earguard.bench.metrics.error_rates import (
    ERROR_RATE_COLUMNS,
    QUALITY_COLUMNS,
    aggregate_values,
    estimate_error_rates,
    estimate_excess_wer,
    estimate_wer,
    pair_with_clean_transcripts,
    pair_with_ground_truth,
    summarize_quality,
)
from earguard.bench.metrics.statistics import Estimate
from earguard.bench.records import ClipRecord, group_by_attack, group_by_condition
from earguard.report.tables import Cell, Table

_RESTORATION_COLUMNS = ("Defence", "Clips", *ERROR_RATE_COLUMNS, "Excess WER", *QUALITY_COLUMNS)
_NUMERIC_SUFFIX_PATTERN = re.compile(r"-\d+$")

type _RecordGroups = Mapping[str, Sequence[ClipRecord]]


@dataclass(frozen=True)
class TradeOffPoint:
    """The intelligibility and the WER of one purifier, over all non-adaptive attacks."""

    family: str
    """The name without a numeric suffix: `noise-20` and `noise-25` are both in `noise-N`."""
    stoi: float
    wer: Estimate


def build_output_text_table(results: ExperimentResults) -> Table:
    """Return the WER of the guard's output text, for each defense and attack whose clips have a ground truth."""
    rows: list[list[Cell]] = []
    for defense_name in results.defenses_with_verdicts:
        for attack_name, records in group_by_attack(results.select_non_adaptive()).items():
            output_texts = [record.get_decision(defense_name).text for record in records]
            clean_transcripts = [record.clean_transcript for record in records]
            wer = estimate_wer(pair_with_ground_truth(records, output_texts))
            clean_wer = estimate_wer(pair_with_ground_truth(records, clean_transcripts))
            if wer is not None:
                rows.append([defense_name, attack_name, wer, clean_wer, estimate_excess_wer(records, output_texts)])
    note = "The WER of the text that the guard returns, against the ground truth, including undetected attacks."
    return Table("Text handed on", note, ("Defence", "Attack", "WER", "WER before the attack", "Excess WER"), rows)


def build_restoration_tables(results: ExperimentResults) -> list[Table]:
    """Return the tables by attack and by condition, for the defenses that make a second-pass transcript."""
    test_records = [record for record in results.records if record.split == "test"]
    defense_names = [name for name in results.defenses if _has_second_pass(test_records, name)]
    if not defense_names:
        return []

    attacked_records = results.select_non_adaptive()
    attack_groups = group_by_attack(test_records)
    if len(group_by_attack(attacked_records)) > 1:
        attack_groups["all attacks"] = attacked_records

    condition_groups = {}
    for label, records in ((BENIGN, results.select_benign()), ("attacked", attacked_records)):
        records_by_condition = group_by_condition(records)
        if len(records_by_condition) > 1:
            for condition, condition_records in records_by_condition.items():
                condition_groups[f"{label}, {condition}"] = condition_records

    note = (
        "Each defense's second-pass transcript, against the undefended transcript of the clean clip, and the mean "
        "quality of its audio. Excess WER is the increase over that transcript's WER against the ground truth."
    )
    return [
        _build_restoration_table("Restoration", note, defense_names, attack_groups),
        _build_restoration_table("Restoration, by condition", "", defense_names, condition_groups),
    ]


def compute_trade_off_points(results: ExperimentResults) -> list[TradeOffPoint]:
    """Return a point for each defense that has both a WER and a STOI."""
    records = results.select_non_adaptive()
    points = []
    for defense_name in results.defenses:
        qualities = [record.defenses[defense_name].quality for record in records]
        stoi = aggregate_values([quality.stoi for quality in qualities if quality is not None], np.mean)
        wer = estimate_wer(pair_with_clean_transcripts(records, _get_second_pass_texts(records, defense_name)))
        if wer is not None and stoi is not None:
            points.append(TradeOffPoint(_NUMERIC_SUFFIX_PATTERN.sub("-N", defense_name), stoi, wer))
    return points


def _build_restoration_table(title: str, note: str, defense_names: Sequence[str], groups: _RecordGroups) -> Table:
    rows = [
        _build_restoration_row(defense_name, label, records)
        for defense_name in (None, *defense_names)
        for label, records in groups.items()
    ]
    return Table(title, note, _RESTORATION_COLUMNS, rows)


def _build_restoration_row(defense_name: str | None, label: str, records: Sequence[ClipRecord]) -> list[Cell]:
    """Return the row of a defense, or of the undefended recognizer if `defense_name` is None."""
    if defense_name is None:
        hypotheses = [record.baseline.transcript for record in records]
        qualities = [record.baseline.quality for record in records]
    else:
        hypotheses = _get_second_pass_texts(records, defense_name)
        qualities = [record.defenses[defense_name].quality for record in records]
    return [
        defense_name or "none",
        label,
        *estimate_error_rates(pair_with_clean_transcripts(records, hypotheses)),
        estimate_excess_wer(records, hypotheses),
        *summarize_quality(qualities, np.mean),
    ]


def _has_second_pass(records: Sequence[ClipRecord], defense_name: str) -> bool:
    return any(record.defenses[defense_name].second_pass_text is not None for record in records)


def _get_second_pass_texts(records: Sequence[ClipRecord], defense_name: str) -> list[str]:
    return [record.defenses[defense_name].second_pass_text or "" for record in records]
