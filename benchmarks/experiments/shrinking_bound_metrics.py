"""The detection metrics that the tables of logits-loudness.toml share."""

from collections.abc import Sequence

from earguard.bench.metrics.statistics import estimate_auroc, estimate_proportion
from earguard.report.tables import Cell

DETECTION_COLUMNS = ("Accuracy", "Recall", "False positives", "AUROC")


def summarize_detection(
    benign_scores: Sequence[float], attacked_scores: Sequence[float], threshold: float
) -> list[Cell]:
    """Return the cells of `DETECTION_COLUMNS`. A score above `threshold` counts as an attack."""
    true_positives = [score > threshold for score in attacked_scores]
    false_positives = [score > threshold for score in benign_scores]
    correct_decisions = true_positives + [not is_flagged for is_flagged in false_positives]
    return [
        estimate_proportion(correct_decisions),
        estimate_proportion(true_positives),
        estimate_proportion(false_positives),
        estimate_auroc(benign_scores, attacked_scores),
    ]
