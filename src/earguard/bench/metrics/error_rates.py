"""Corpus-level transcription error rates and audio quality, as table cells."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from earguard.bench.metrics.statistics import Estimate, estimate_proportion, estimate_ratio
from earguard.bench.records import AudioQuality, ClipRecord
from earguard.report.tables import Cell
from earguard.text.rates import count_character_errors, count_word_errors

ERROR_RATE_COLUMNS = ("WER", "CER", "Sentences right")
QUALITY_COLUMNS = ("SNR, dB", "segSNR, dB", "STOI")

_DECIBEL_DECIMALS = 1
_STOI_DECIMALS = 3

type Aggregator = Callable[[list[float]], Any]
"""Reduces values to one number, as `np.mean` and `np.median` do."""


class TranscriptPair(NamedTuple):
    """The arguments of an error count."""

    reference: str
    hypothesis: str
    language: str


def pair_with_clean_transcripts(records: Sequence[ClipRecord], hypotheses: Sequence[str]) -> list[TranscriptPair]:
    """Use the recognizer's transcript of each clip without the attack as the reference."""
    return [
        TranscriptPair(record.clean_transcript, hypothesis, record.language)
        for record, hypothesis in zip(records, hypotheses, strict=True)
    ]


def pair_with_ground_truth(records: Sequence[ClipRecord], hypotheses: Sequence[str]) -> list[TranscriptPair]:
    """Use each clip's manifest text as the reference. Clips without one are omitted."""
    return [
        TranscriptPair(record.ground_truth, hypothesis, record.language)
        for record, hypothesis in zip(records, hypotheses, strict=True)
        if record.ground_truth
    ]


def estimate_wer(pairs: Iterable[TranscriptPair]) -> Estimate | None:
    return estimate_ratio([count_word_errors(*pair) for pair in pairs])


def estimate_error_rates(pairs: Sequence[TranscriptPair]) -> list[Cell]:
    """Return the cells of `ERROR_RATE_COLUMNS`."""
    word_errors = [count_word_errors(*pair) for pair in pairs]
    character_errors = [count_character_errors(*pair) for pair in pairs]
    exact_matches = [error_count == 0 for error_count, _ in word_errors]
    return [estimate_ratio(word_errors), estimate_ratio(character_errors), estimate_proportion(exact_matches)]


def estimate_excess_wer(records: Sequence[ClipRecord], hypotheses: Sequence[str]) -> Estimate | None:
    """Estimate the WER of `hypotheses` minus that of the clean transcripts, both against the ground truth."""
    pairs = pair_with_ground_truth(records, hypotheses)
    clean_pairs = pair_with_ground_truth(records, [record.clean_transcript for record in records])
    fractions = []
    for pair, clean_pair in zip(pairs, clean_pairs, strict=True):
        error_count, word_count = count_word_errors(*pair)
        clean_error_count, _ = count_word_errors(*clean_pair)
        fractions.append((error_count - clean_error_count, word_count))
    return estimate_ratio(fractions)


def summarize_quality(qualities: Iterable[AudioQuality | None], aggregator: Aggregator) -> list[Cell]:
    """Return the cells of `QUALITY_COLUMNS`."""
    measured = [quality for quality in qualities if quality is not None]
    snr_db = aggregate_values([quality.snr_db for quality in measured], aggregator)
    segmental_snr_db = aggregate_values([quality.segmental_snr_db for quality in measured], aggregator)
    stoi = aggregate_values([quality.stoi for quality in measured], aggregator)
    return [
        _round_value(snr_db, _DECIBEL_DECIMALS),
        _round_value(segmental_snr_db, _DECIBEL_DECIMALS),
        _round_value(stoi, _STOI_DECIMALS),
    ]


def aggregate_values(values: Iterable[float | None], aggregator: Aggregator) -> float | None:
    """Aggregate the values that are not None, or return None if there are none."""
    present_values = [value for value in values if value is not None]
    return float(aggregator(present_values)) if present_values else None


def _round_value(value: float | None, decimals: int) -> float | None:
    return None if value is None else round(value, decimals)
