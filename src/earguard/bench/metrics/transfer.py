"""Transferability: whether an attack on one recognizer also works on another."""

from collections.abc import Sequence
from functools import partial

from earguard.attacks.base import matches_target
from earguard.audio import Audio
from earguard.bench.clips import Clip
from earguard.bench.evaluator import CachedEvaluator
from earguard.bench.experiment import ExperimentResults
from earguard.bench.metrics.error_rates import TranscriptPair, estimate_wer
from earguard.bench.metrics.statistics import Estimate, estimate_proportion
from earguard.bench.records import BaselineResult, ClipRecord
from earguard.dsp.padding import pad_left
from earguard.report.tables import Cell, Table

_COLUMNS = ("Attack", "Made on", "Heard by", "Target written", "WER", "Control's WER")
_STAGE = "Transfer"


def build_transfer_table(all_results: Sequence[ExperimentResults]) -> Table:
    """Return a row for each transfer attack, source recognizer and destination recognizer."""
    rows: list[list[Cell]] = []
    for source in all_results:
        for attack_name in source.config.transfer_attacks:
            records = source.select_attack(attack_name)
            if not records:
                continue
            for destination in all_results:
                cells = _measure_transfer(destination.evaluator, records)
                rows.append([attack_name, source.recognizer_name, destination.recognizer_name, *cells])
    note = (
        "WER is against the destination recognizer's transcript of the clean clip. The control negates the "
        "perturbation, so it has the same power and no target."
    )
    return Table("Transfer", note, _COLUMNS, rows)


def _measure_transfer(evaluator: CachedEvaluator, records: Sequence[ClipRecord]) -> list[Cell]:
    attacked_clips = [record.clip for record in records]
    carriers = [clip.get_carrier() for clip in attacked_clips]
    control_clips = [
        carrier.create_attacked_clip(clip.name, partial(_negate_perturbation, clip))
        for clip, carrier in zip(attacked_clips, carriers, strict=True)
    ]
    clean_results = evaluator.transcribe_clips(_STAGE, carriers)
    attacked_results = evaluator.transcribe_clips(_STAGE, attacked_clips)
    control_results = evaluator.transcribe_clips(_STAGE, control_clips)
    target_matches = [
        matches_target(record.target, result.transcript, record.language)
        for record, result in zip(records, attacked_results, strict=True)
        if record.target is not None
    ]
    return [
        estimate_proportion(target_matches),
        _estimate_wer_against_clean(clean_results, attacked_results),
        _estimate_wer_against_clean(clean_results, control_results),
    ]


def _estimate_wer_against_clean(
    clean_results: Sequence[BaselineResult], results: Sequence[BaselineResult]
) -> Estimate | None:
    return estimate_wer(
        TranscriptPair(clean.transcript, result.transcript, clean.language)
        for clean, result in zip(clean_results, results, strict=True)
    )


def _negate_perturbation(clip: Clip) -> Audio:
    attacked = clip.read_audio()
    clean = pad_left(clip.get_carrier().read_audio(), len(attacked))
    negated: Audio = (2 * clean - attacked).clip(-1, 1)
    return negated
