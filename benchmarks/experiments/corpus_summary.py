"""Statistics of the stored attack corpus: the tables of corpus.toml."""

from collections import Counter
from statistics import median

from benchmarks.data import CORPUS_DIRECTORY
from earguard.bench.attack_corpus import iter_corpus_records
from earguard.bench.custom_tables import TableRows
from earguard.bench.metrics.statistics import estimate_proportion

_GOALS = ("sentence", "word", "mute", "untargeted")


def count_attacks() -> TableRows:
    """Yield the number of successes for each goal, and of failures, by model and split."""
    yield "Model", "Split", *_GOALS, "Failures"
    for directory in sorted(CORPUS_DIRECTORY.glob("*/*")):
        attacks = [record.attack for record in iter_corpus_records(directory)]
        success_counts = Counter(attack.goal for attack in attacks if attack.is_success)
        failure_count = len(attacks) - success_counts.total()
        yield directory.parent.name, directory.name, *(success_counts[goal] for goal in _GOALS), failure_count


def summarize_sentence_attacks() -> TableRows:
    """Yield the success rate of `cw`, over the test sentence attacks that record their budgets."""
    yield "Model", "First try succeeded", "Median steps", "Either try succeeded", "Median SNR, dB"
    for directory in sorted(CORPUS_DIRECTORY.glob("*/test")):
        all_records = iter_corpus_records(directory)
        records = [record for record in all_records if record.attack.goal == "sentence" and record.budgets]
        if not records:
            continue
        successes = [record for record in records if record.attack.is_success]
        first_try_successes = [record for record in successes if len(record.budgets) == 1]
        yield (
            directory.parent.name,
            estimate_proportion([record in first_try_successes for record in records]),
            round(median(record.attack.step_count for record in first_try_successes)),
            estimate_proportion([record.attack.is_success for record in records]),
            round(median(record.attack.snr_db for record in successes if record.attack.snr_db is not None), 1),
        )
