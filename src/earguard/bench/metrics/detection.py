"""Detection tables: recall, false-positive rate, accuracy, AUROC and run time."""

from collections import Counter
from collections.abc import Callable, Sequence

from earguard.bench.experiment import ExperimentResults
from earguard.bench.metrics.scores import DefenseScores
from earguard.bench.metrics.statistics import (
    Estimate,
    estimate_auroc,
    estimate_median,
    estimate_proportion,
    estimate_recall_at_fpr,
)
from earguard.bench.records import group_by_attack, group_by_condition
from earguard.guard.result import Verdict
from earguard.report.tables import Cell, Table

_REPORTED_FALSE_POSITIVE_RATE = 0.01
_SUMMARY_COLUMNS = ("Defence", "Caught", "False alarms", "Accuracy", "Precision", "AUROC", "Caught at 1%", "Cost")
_THRESHOLD_NOTES = {
    "false-alarms": "A true positive requires the verdict attacked, and any verdict but clean is a false positive.",
    "accuracy": "The threshold maximizes accuracy on the training clips; for a trained detector it is log-odds 0.",
}

type _Metric = Callable[[DefenseScores], Estimate | None]
type _Filter = Callable[[DefenseScores, str], DefenseScores]


def build_detection_tables(results: ExperimentResults) -> list[Table]:
    """Return the summary table, followed by its breakdowns by attack and by condition."""
    all_scores = [DefenseScores.from_results(results, name) for name in results.defenses_with_verdicts]
    attack_names = list(group_by_attack(results.select_non_adaptive()))
    conditions = list(group_by_condition(results.select_benign()))

    def break_down_by_attack(title: str, note: str, metric: _Metric) -> Table:
        return _build_breakdown(title, note, all_scores, attack_names, DefenseScores.filter_by_attack, metric)

    def break_down_by_condition(title: str, note: str, metric: _Metric) -> Table:
        return _build_breakdown(title, note, all_scores, conditions, DefenseScores.filter_by_condition, metric)

    tables = [
        _build_summary_table(all_scores, results.config.threshold_rule),
        break_down_by_attack("Caught, by attack", "", _estimate_recall),
        break_down_by_condition("False alarms, by condition", "", _estimate_false_positive_rate),
    ]
    attack_note = "Each attack is compared with all benign clips."
    if conditions:
        tables.append(break_down_by_attack("AUROC, by attack", attack_note, _estimate_auroc))
    if results.config.uses_accuracy_threshold:
        condition_note = "The benign clips of each condition, and the attacks whose carriers are from it."
        tables.append(break_down_by_attack("Accuracy, by attack", attack_note, _estimate_accuracy))
        tables.append(break_down_by_condition("Accuracy, by condition", condition_note, _estimate_accuracy))
    return tables


def build_verdict_table(results: ExperimentResults) -> Table:
    """Count the verdicts on benign clips, for the conditions where any is `no_speech` or `unverified`."""
    rows: list[list[Cell]] = []
    for defense_name in results.defenses_with_verdicts:
        for condition, records in group_by_condition(results.select_benign()).items():
            counts = Counter(record.get_decision(defense_name).verdict for record in records)
            if counts[Verdict.NO_SPEECH] or counts[Verdict.UNVERIFIED]:
                rows.append([defense_name, condition, *(counts[verdict] for verdict in Verdict)])
    note = "The conditions in which a benign clip had no speech or could not be verified."
    return Table("Verdicts", note, ("Defence", "Condition", *Verdict), rows)


def _build_summary_table(all_scores: Sequence[DefenseScores], threshold_rule: str) -> Table:
    note = (
        f"{_THRESHOLD_NOTES[threshold_rule]} Caught is the recall. Caught at 1% uses only the scores, with the "
        "threshold set on these same benign clips. Cost is the median time for a benign clip, relative to "
        "undefended transcription."
    )
    return Table("Detection", note, _SUMMARY_COLUMNS, [_build_summary_row(scores) for scores in all_scores])


def _build_summary_row(scores: DefenseScores) -> list[Cell]:
    has_both_classes = bool(scores.benign_records and scores.attacked_records)
    return [
        scores.defense_name,
        _estimate_recall(scores),
        _estimate_false_positive_rate(scores),
        _estimate_accuracy(scores) if has_both_classes else None,
        _estimate_precision(scores) if has_both_classes else None,
        _estimate_auroc(scores),
        estimate_recall_at_fpr(_REPORTED_FALSE_POSITIVE_RATE, scores.benign_scores, scores.attacked_scores),
        _estimate_relative_time(scores),
    ]


def _build_breakdown(
    title: str,
    note: str,
    all_scores: Sequence[DefenseScores],
    group_names: Sequence[str],
    filter_scores: _Filter,
    metric: _Metric,
) -> Table:
    """Return a row for each defense and a column for each group. With one group there are no rows."""
    rows: list[list[Cell]] = []
    if len(group_names) > 1:
        for scores in all_scores:
            cells = [metric(filter_scores(scores, name)) for name in group_names]
            rows.append([scores.defense_name, *cells])
    return Table(title, note, ("Defence", *group_names), rows)


def _estimate_recall(scores: DefenseScores) -> Estimate | None:
    return estimate_proportion(scores.true_positives)


def _estimate_false_positive_rate(scores: DefenseScores) -> Estimate | None:
    return estimate_proportion(scores.false_positives)


def _estimate_accuracy(scores: DefenseScores) -> Estimate | None:
    return estimate_proportion(scores.correct_decisions)


def _estimate_precision(scores: DefenseScores) -> Estimate | None:
    return estimate_proportion([True] * sum(scores.true_positives) + [False] * sum(scores.false_positives))


def _estimate_auroc(scores: DefenseScores) -> Estimate | None:
    return estimate_auroc(scores.benign_scores, scores.attacked_scores)


def _estimate_relative_time(scores: DefenseScores) -> Estimate | None:
    ratios = [
        record.defenses[scores.defense_name].elapsed_s / record.baseline.elapsed_s for record in scores.benign_records
    ]
    return estimate_median(ratios, ".2f")
