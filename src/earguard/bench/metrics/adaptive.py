"""The success rate of adaptive attacks, which optimize against a known defense."""

import math
from dataclasses import dataclass, replace

from earguard.attacks.adaptive.defended_model import is_evasion_success
from earguard.bench.experiment import ExperimentResults
from earguard.bench.metrics.statistics import Estimate, estimate_proportion
from earguard.bench.records import ClipRecord, DefenseResult
from earguard.guard.result import Verdict
from earguard.report.tables import Cell, Table


@dataclass(frozen=True)
class AdaptiveSuccessRate:
    """The pooled outcomes of the adaptive attacks on one defense at one SNR budget."""

    defense_name: str
    snr_db: float
    first_successes: list[float]
    """For each clip, the 1-based number of the first try that evaded the defense, or infinity. It is not empty."""

    def estimate_within(self, try_count: int) -> Estimate:
        """Estimate the probability of a success in `try_count` tries."""
        estimate = _estimate_success_rate(self.first_successes, try_count)
        assert estimate is not None
        return estimate


def build_adaptive_tables(results: ExperimentResults) -> list[Table]:
    """Return the success rate of each adaptive attack on each defense, and the rates pooled by SNR budget."""
    rate_columns = {1: "Wins"}
    if results.config.max_tries > 1:
        rate_columns[results.config.max_tries] = f"Best of {results.config.max_tries}"
    attack_names = [name for name, attack in results.config.attacks.items() if attack.is_adaptive]

    rows = [
        _build_attack_row(results, attack_name, defense_name, list(rate_columns))
        for attack_name in attack_names
        for defense_name in results.defenses
    ]
    note = (
        "The fraction of clips for which the defense returns the target, in one try under a defender seed that the "
        "attacker does not know. Only clips on which the same attack succeeds without a defense are counted."
    )
    tables = [Table("Adaptive attacks", note, ("Attack", "Defence", "Aimed at", *rate_columns.values()), rows)]

    pooled_rates = pool_success_rates(results)
    if len(pooled_rates) < len(attack_names):
        pooled_rows: list[list[Cell]] = [
            [rate.defense_name, f"{rate.snr_db:g}", *map(rate.estimate_within, rate_columns)] for rate in pooled_rates
        ]
        columns = ("Defence", "SNR, dB", *rate_columns.values())
        tables.append(Table("Wins, by SNR", "All attacks that target the defense.", columns, pooled_rows))
    return tables


def pool_success_rates(results: ExperimentResults) -> list[AdaptiveSuccessRate]:
    """Pool the adaptive attacks by target defense and SNR budget."""
    pooled: dict[tuple[str, float], list[float]] = {}
    for attack_name, attack in results.config.attacks.items():
        for defense_name in attack.target_defenses:
            first_successes = _find_first_successes(results, attack_name, defense_name, results.config.max_tries)
            pooled.setdefault((defense_name, results.snr_budgets_db[attack_name]), []).extend(first_successes)
    return [
        AdaptiveSuccessRate(defense_name, snr_db, first_successes)
        for (defense_name, snr_db), first_successes in pooled.items()
        if first_successes
    ]


def _build_attack_row(
    results: ExperimentResults, attack_name: str, defense_name: str, try_counts: list[int]
) -> list[Cell]:
    is_targeted = defense_name in results.config.attacks[attack_name].target_defenses
    max_tries = results.config.max_tries if is_targeted else 1
    first_successes = _find_first_successes(results, attack_name, defense_name, max_tries)
    row: list[Cell] = [attack_name, defense_name, "yes" if is_targeted else "no"]
    for try_count in try_counts:
        row.append(_estimate_success_rate(first_successes, try_count) if try_count <= max_tries else None)
    return row


def _estimate_success_rate(first_successes: list[float], try_count: int) -> Estimate | None:
    return estimate_proportion([try_number <= try_count for try_number in first_successes])


def _find_first_successes(
    results: ExperimentResults, attack_name: str, defense_name: str, max_tries: int
) -> list[float]:
    """Return the number of the first successful try for each attacked carrier, or infinity, in no particular order.

    Each try uses another defender seed. That models a retry, since changing one sample changes the defender's RNG.
    """
    defense = results.defenses[defense_name]
    pending_records = results.select_attack(attack_name)
    first_successes: list[float] = []
    for try_index in range(max_tries):
        if not pending_records:
            break
        evaluator = replace(results.evaluator, seed=results.evaluator.seed + try_index)
        clips = [record.clip for record in pending_records]
        evaluations = evaluator.evaluate_clips(f"Try {try_index + 1}: {attack_name}", clips, {defense_name: defense})
        failed_records = []
        for record, evaluation in zip(pending_records, evaluations, strict=True):
            if _evades_defense(record, evaluation.defenses[defense_name], is_purifier=defense.spec.is_purifier):
                first_successes.append(try_index + 1)
            else:
                failed_records.append(record)
        pending_records = failed_records
    failure_count = len(results.attack_summaries[attack_name, "test"]) - len(first_successes)
    return first_successes + [math.inf] * failure_count


def _evades_defense(record: ClipRecord, result: DefenseResult, *, is_purifier: bool) -> bool:
    target = record.target or ""
    if is_purifier:
        return is_evasion_success(result.second_pass_text or "", Verdict.CLEAN, target, record.language)
    decision = result.get_decision()
    return is_evasion_success(decision.text, decision.verdict, target, record.language)
