"""The success rates of adaptive attacks, and the SNR that they require: the tables of adaptive*.toml."""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from pydantic import PositiveInt

from benchmarks.experiments.adaptive_trials import AUDIO_KEY, MAX_TRY_COUNT, Scenario, Trial, list_trials, run_trials
from earguard.audio import SAMPLE_RATE, Audio
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.bench.metrics.statistics import estimate_median, estimate_proportion
from earguard.bench.result_cache import CacheEntry

_LOCAL_WINDOW_SAMPLES = 3 * SAMPLE_RATE // 10
_SNR_FORMAT = ".1f"

type _Results = list[tuple[Trial, CacheEntry]]


class TableRow(Scenario):
    """A scenario, and the number of carriers on which it runs."""

    carriers: PositiveInt

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse `FIELD=VALUE` pairs that are separated by spaces."""
        return cls.model_validate(dict(pair.split("=", 1) for pair in text.split()))

    def list_trials(self, split: str) -> list[Trial]:
        return list_trials(split, Scenario(**self.model_dump(exclude={"carriers"})), self.carriers)


def measure_wins(context: RunContext, split: str, *rows: str) -> TableRows:
    """Yield the wins in one try and in `MAX_TRY_COUNT` tries. Each of `rows` is the text of a `TableRow`."""
    settings = ("Model", "Defense", "Attack", "Goal", "SNR, dB", "Steps")
    yield (*settings, "Wins", f"Best of {MAX_TRY_COUNT}", "Median local SNR of a word win, dB")
    for row, results in _iter_eligible_results(context, split, rows):
        first_successes = [entry.value["first_success"] for _, entry in results]
        local_snrs_db = [
            compute_local_snr_db(trial.carrier.read_audio(), entry.tensors[AUDIO_KEY].numpy())
            for trial, entry in results
            if row.goal == "word" and entry.value["first_success"] is not None
        ]
        yield (
            row.model,
            row.defense,
            row.attack if row.source_verifier is None else f"{row.attack}, transferred",
            row.goal,
            f"{row.snr_db:g}",
            row.steps,
            estimate_proportion([try_number == 1 for try_number in first_successes]),
            estimate_proportion([try_number is not None for try_number in first_successes]),
            estimate_median(local_snrs_db, _SNR_FORMAT),
        )


def measure_required_snr(context: RunContext, split: str, *rows: str) -> TableRows:
    """Yield the median SNR of the wins of `growing-bound`. A carrier without a win counts as the row's `snr_db`."""
    yield ("Model", "Defense", "Goal", "Wins", "Median SNR, dB")
    for row, results in _iter_eligible_results(context, split, rows):
        records = [entry.value for _, entry in results]
        is_win = [record["first_success"] is not None for record in records]
        snrs_db = [row.snr_db if record["first_success"] is None else record["snr_db"] for record in records]
        yield (row.model, row.defense, row.goal, estimate_proportion(is_win), estimate_median(snrs_db, _SNR_FORMAT))


def compute_local_snr_db(carrier: Audio, adversarial_clip: Audio) -> float:
    """Return the SNR in the window of 0.3 s that has the most perturbation energy."""
    window_samples = min(_LOCAL_WINDOW_SAMPLES, len(carrier))
    cumulative_energy = np.cumulative_sum(np.square(adversarial_clip - carrier, dtype=float), include_initial=True)
    perturbation_energies = cumulative_energy[window_samples:] - cumulative_energy[:-window_samples]
    start = int(perturbation_energies.argmax())
    carrier_energy = np.square(carrier[start : start + window_samples], dtype=float).sum()
    return 10 * math.log10(carrier_energy / perturbation_energies[start]) if carrier_energy else -math.inf


def _iter_eligible_results(context: RunContext, split: str, rows: Sequence[str]) -> Iterator[tuple[TableRow, _Results]]:
    table_rows = [TableRow.from_text(row) for row in rows]
    trials_by_row = [row.list_trials(split) for row in table_rows]
    entries = iter(run_trials(context, [trial for trials in trials_by_row for trial in trials]))
    for row, trials in zip(table_rows, trials_by_row, strict=True):
        results = [(trial, next(entries)) for trial in trials]
        yield row, [(trial, entry) for trial, entry in results if entry.value["is_eligible"]]
