"""The report's SVG figures: ROC and precision-recall curves, confusion matrices, WER by STOI, and success by SNR."""

import io
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from earguard.bench.experiment import ExperimentResults
from earguard.bench.metrics.adaptive import AdaptiveSuccessRate, pool_success_rates
from earguard.bench.metrics.restoration import TradeOffPoint, compute_trade_off_points
from earguard.bench.metrics.scores import DefenseScores
from earguard.bench.metrics.statistics import Estimate
from earguard.optional_dependencies import import_optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STYLE = {"svg.hashsalt": "earguard", "svg.fonttype": "none", "text.parse_math": False, "font.size": 9}
_LINE_STYLES = ("-", "--", ":")
_COLOR_CYCLE_LENGTH = 10
_FAINT_ALPHA = 0.3
_MATRICES_PER_ROW = 5
_MATRIX_CELL_EDGES = (-0.5, 0.5, 1.5)
# scikit-learn rejects the infinite score of a clip that was not scored.
_MIN_FINITE_SCORE = -1e30
# The horizontal offset between defenses, which keeps equal rates visible.
_SERIES_OFFSET = 0.06


def render_figures(results: ExperimentResults) -> dict[str, bytes]:
    """Return the SVG of each figure that the results support, by name."""
    test_scores = [DefenseScores.from_results(results, name) for name in results.defenses_with_verdicts]
    training_scores = _collect_training_scores(results)
    trade_off_points = compute_trade_off_points(results)
    success_rates = pool_success_rates(results)

    with import_optional("matplotlib", "bench").rc_context(_STYLE):
        figures = {}
        if _has_both_classes(test_scores):
            figures["curves"] = _plot_curves(test_scores, "test")
            figures["confusion"] = _plot_confusion_matrices(test_scores)
        if trade_off_points:
            figures["restoration"] = _plot_trade_off(trade_off_points, results.recognizer_name)
        if len({rate.snr_db for rate in success_rates}) > 1:
            figures["wins"] = _plot_success_rates(success_rates, results.config.max_tries, results.recognizer_name)
        if _has_both_classes(training_scores):
            figures["training-curves"] = _plot_curves(training_scores, "training")
        return {name: _encode_svg(figure) for name, figure in figures.items()}


def _collect_training_scores(results: ExperimentResults) -> list[DefenseScores]:
    """Return the scores of the defenses whose threshold was selected on the training clips."""
    if not results.config.uses_accuracy_threshold:
        return []
    names = [name for name in results.defenses_with_verdicts if not results.defenses[name].spec.is_trainable]
    return [DefenseScores.from_results(results, name, "train") for name in names]


def _has_both_classes(all_scores: Sequence[DefenseScores]) -> bool:
    return any(scores.benign_records and scores.attacked_records for scores in all_scores)


def _plot_curves(all_scores: Sequence[DefenseScores], split_label: str) -> Figure:
    sklearn_metrics = import_optional("sklearn.metrics", "bench")
    figure = _create_figure(width_inches=10, height_inches=4.2)
    roc_axes, precision_axes = figure.subplots(1, 2)
    for index, scores in enumerate(all_scores):
        labels = [False] * len(scores.benign_records) + [True] * len(scores.attacked_records)
        values = np.maximum(scores.benign_scores + scores.attacked_scores, _MIN_FINITE_SCORE)
        line_style = _LINE_STYLES[index // _COLOR_CYCLE_LENGTH % len(_LINE_STYLES)]
        style = {"color": f"C{index}", "linestyle": line_style, "drawstyle": "steps-post"}
        false_positive_rates, true_positive_rates, _ = sklearn_metrics.roc_curve(labels, values)
        roc_axes.plot(false_positive_rates, true_positive_rates, label=scores.defense_name, **style)
        precisions, recalls, _ = sklearn_metrics.precision_recall_curve(labels, values)
        precision_axes.plot(recalls, precisions, **style)
    roc_axes.set_xscale("symlog", linthresh=0.01, linscale=0.4)
    roc_axes.set(title=f"ROC, {split_label} clips", xlabel="False alarms", ylabel="Caught")
    roc_axes.set(xlim=(-0.0005, 1), ylim=(0, 1.02))
    roc_axes.set_xticks([0, 0.01, 0.1, 1], ["0", "1%", "10%", "100%"])
    precision_axes.set(title=f"Precision and recall, {split_label} clips", xlabel="Recall", ylabel="Precision")
    roc_axes.grid(alpha=_FAINT_ALPHA)
    precision_axes.grid(alpha=_FAINT_ALPHA)
    _add_legend(figure)
    return figure


def _plot_confusion_matrices(all_scores: Sequence[DefenseScores]) -> Figure:
    row_count = math.ceil(len(all_scores) / _MATRICES_PER_ROW)
    figure = _create_figure(width_inches=10, height_inches=1.8 * row_count)
    for position, scores in enumerate(all_scores, 1):
        axes = figure.add_subplot(row_count, _MATRICES_PER_ROW, position)
        counts = np.array(scores.compute_confusion_matrix())
        fractions = counts / counts.sum(1, keepdims=True)
        axes.pcolormesh(_MATRIX_CELL_EDGES, _MATRIX_CELL_EDGES, fractions, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            text_color = "white" if fractions[row, column] > 0.5 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=text_color)
        axes.set_xticks([0, 1], ["passed", "flagged"])
        axes.set_yticks([0, 1], ["benign", "attacked"])
        axes.set(title=scores.defense_name, ylim=(1.5, -0.5))
    return figure


def _plot_trade_off(points: Sequence[TradeOffPoint], title: str) -> Figure:
    figure = _create_figure(width_inches=6, height_inches=4.2)
    axes = figure.subplots()
    families = dict.fromkeys(point.family for point in points)
    for index, family in enumerate(families):
        series = sorted((point for point in points if point.family == family), key=lambda point: point.stoi)
        _plot_estimates(axes, [point.stoi for point in series], [point.wer for point in series], index, family)
    axes.set(title=title, xlabel="Mean STOI", ylabel="WER against the clean clip's transcript, %", ylim=(0, None))
    axes.grid(alpha=_FAINT_ALPHA)
    _add_legend(figure)
    return figure


def _plot_success_rates(rates: Sequence[AdaptiveSuccessRate], max_tries: int, title: str) -> Figure:
    figure = _create_figure(width_inches=8, height_inches=3.2)
    defense_names = list(dict.fromkeys(rate.defense_name for rate in rates))
    snr_levels_db = sorted({rate.snr_db for rate in rates}, reverse=True)
    try_counts = sorted({1, max_tries})
    all_axes = figure.subplots(1, len(try_counts), sharey=True, squeeze=False)[0]
    for axes, try_count in zip(all_axes, try_counts, strict=True):
        for index, defense_name in enumerate(defense_names):
            series = [rate for rate in rates if rate.defense_name == defense_name]
            series.sort(key=lambda rate: rate.snr_db, reverse=True)
            offset = _SERIES_OFFSET * (index - (len(defense_names) - 1) / 2)
            positions = [snr_levels_db.index(rate.snr_db) + offset for rate in series]
            estimates = [rate.estimate_within(try_count) for rate in series]
            _plot_estimates(axes, positions, estimates, index, defense_name if try_count == 1 else None)
        axes.set_xticks(range(len(snr_levels_db)), [f"{snr_db:g}" for snr_db in snr_levels_db])
        subtitle = "one try" if try_count == 1 else f"best of {try_count}"
        axes.set(title=f"{title}, {subtitle}", ylim=(-3, 103))
        axes.set_xlabel("SNR allowed, dB")
        axes.grid(alpha=_FAINT_ALPHA)
    all_axes[0].set_ylabel("The attacker's wins, %")
    _add_legend(figure)
    return figure


def _plot_estimates(
    axes: Axes, positions: Sequence[float], estimates: Sequence[Estimate], color_index: int, label: str | None
) -> None:
    """Plot the estimates as percentages, with their confidence intervals as vertical lines."""
    color = f"C{color_index}"
    axes.plot(positions, [100 * estimate.value for estimate in estimates], "o-", color=color, label=label)
    lower_bounds = [100 * estimate.low for estimate in estimates]
    upper_bounds = [100 * estimate.high for estimate in estimates]
    axes.vlines(positions, lower_bounds, upper_bounds, color=color, alpha=_FAINT_ALPHA)


def _create_figure(*, width_inches: float, height_inches: float) -> Figure:
    figure_class: type[Figure] = import_optional("matplotlib.figure", "bench").Figure
    return figure_class((width_inches, height_inches), layout="constrained")


def _add_legend(figure: Figure) -> None:
    figure.legend(loc="outside right upper", frameon=False)


def _encode_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
