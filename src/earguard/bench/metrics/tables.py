"""The tables of one recognizer's report section. Their titles are public: they are keys of `published`."""

import numpy as np

from earguard.bench.experiment import ExperimentResults
from earguard.bench.metrics.adaptive import build_adaptive_tables
from earguard.bench.metrics.detection import build_detection_tables, build_verdict_table
from earguard.bench.metrics.error_rates import (
    ERROR_RATE_COLUMNS,
    QUALITY_COLUMNS,
    estimate_error_rates,
    pair_with_ground_truth,
    summarize_quality,
)
from earguard.bench.metrics.localization import build_localization_table
from earguard.bench.metrics.restoration import build_output_text_table, build_restoration_tables
from earguard.bench.metrics.statistics import estimate_median, estimate_proportion
from earguard.bench.records import group_by_condition
from earguard.report.tables import Cell, Table


def build_tables(results: ExperimentResults) -> list[Table]:
    """Return every table that has rows, with the config's published results as a last column."""
    tables = [
        *build_detection_tables(results),
        build_localization_table(results),
        *build_adaptive_tables(results),
        build_output_text_table(results),
        *build_restoration_tables(results),
        build_verdict_table(results),
        _build_attack_table(results),
        _build_baseline_table(results),
    ]
    published_results = results.config.published_results
    return [table.with_column("Published", published_results.get(table.title, {})) for table in tables if table.rows]


def _build_attack_table(results: ExperimentResults) -> Table:
    rows: list[list[Cell]] = []
    for (attack_name, split), summaries in results.attack_summaries.items():
        success_rate = estimate_proportion([summary.is_success for summary in summaries])
        median_steps = estimate_median([summary.step_count for summary in summaries if summary.is_success], ".0f")
        qualities = [record.baseline.quality for record in results.select_attack(attack_name, split)]
        rows.append([attack_name, split, success_rate, median_steps, *summarize_quality(qualities, np.median)])
    columns = ("Attack", "Split", "Worked", "Steps", *QUALITY_COLUMNS)
    return Table("Attacks", "Medians over the successful attacks.", columns, rows)


def _build_baseline_table(results: ExperimentResults) -> Table:
    labeled_records = [record for record in results.select_benign() if record.ground_truth]
    rows: list[list[Cell]] = []
    for condition, records in group_by_condition(labeled_records).items():
        transcripts = [record.baseline.transcript for record in records]
        rows.append([condition, *estimate_error_rates(pair_with_ground_truth(records, transcripts))])
    note = "On benign clips, against the ground truth."
    return Table("The recogniser alone", note, ("Condition", *ERROR_RATE_COLUMNS), rows)
