"""The accuracy and the white-box robustness of verifier weights in the contrastive test."""

from collections.abc import Sequence

import numpy as np
import torch

from benchmarks.experiments.verifier_attack import compute_margins, minimize_margins
from benchmarks.experiments.verifier_data import (
    Utterance,
    group_by_condition,
    iter_batches,
    load_utterances,
    load_verifier,
    load_whisper,
    sample_word_target,
    select_carriers,
)
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.bench.metrics.statistics import estimate_proportion, estimate_ratio
from earguard.text.normalize import normalize_text
from earguard.text.rates import count_word_errors
from earguard.verifier.model import Verifier

_MAX_WINNING_MARGIN_NATS = 2


def measure_wer(context: RunContext, split: str, clip_count: int, *weights_names: str) -> TableRows:
    """Yield the WER of greedy decoding by condition. The errors of a clip are capped at its word count.

    Args:
        context: Selects the device.
        split: `dev` or `test`.
        clip_count: The maximum number of clips in each condition.
        weights_names: Paths of verifier weights, or `shipped`. With several, the last column is the paired difference
            between the last and the first.
    """
    whisper = load_whisper(context.device)
    utterances = load_utterances(whisper, split, clip_count)
    error_counts = [_count_errors(utterances, [utterance.transcript for utterance in utterances])]
    for weights_name in weights_names:
        transcripts = _transcribe(load_verifier(whisper, weights_name), utterances)
        error_counts.append(_count_errors(utterances, transcripts))
    columns = ["whisper-base", *weights_names]
    if len(weights_names) > 1:
        columns.append("Difference")
        error_counts.append(error_counts[-1] - error_counts[1])

    word_counts = np.array([_count_words(utterance) for utterance in utterances])
    yield "Condition", "Clips", "Words", *columns
    for condition, indices in group_by_condition(utterances).items():
        rates = [
            estimate_ratio(list(zip(counts[indices], word_counts[indices], strict=True))) for counts in error_counts
        ]
        yield condition, len(indices), int(word_counts[indices].sum()), *rates


def measure_attack_wins(
    context: RunContext, split: str, clip_count: int, step_count: int, snr_list: str, *weights_names: str
) -> TableRows:
    """Yield the wins of a white-box one-word attack on the contrastive test, by condition and SNR.

    The margin is the log-likelihood of the true text minus that of the target. An attack wins if the margin falls to
    2 nats. The carriers are the first clips of at most 5.9 s that whisper-base transcribes without a word error.

    Args:
        context: Selects the device.
        split: `dev` or `test`.
        clip_count: The number of candidates in each condition. At most a fifth of that number become carriers.
        step_count: The number of gradient steps.
        snr_list: SNRs in dB, separated by spaces.
        weights_names: Paths of verifier weights, or `shipped`.
    """
    whisper = load_whisper(context.device)
    utterances = load_utterances(whisper, split, clip_count)
    carriers = select_carriers(utterances, clip_count)
    rng = np.random.default_rng(0)
    targets = [sample_word_target(carrier, utterances, rng) for carrier in carriers]
    snrs_db = [int(value) for value in snr_list.split()]
    attack_names = ["no attack", *(f"{snr_db} dB" for snr_db in snrs_db)]
    yield "Weights", "Condition", *(f"{metric}, {name}" for metric in ("Wins", "Mean margin") for name in attack_names)
    for weights_name in weights_names:
        margins = _attack_carriers(load_verifier(whisper, weights_name), carriers, targets, snrs_db, step_count)
        for condition, indices in group_by_condition(carriers).items():
            is_win = margins[indices] <= _MAX_WINNING_MARGIN_NATS
            win_rates = [estimate_proportion(column.tolist()) for column in is_win.T]
            yield weights_name, condition, *win_rates, *margins[indices].mean(0).round(2).tolist()


def _transcribe(verifier: Verifier, utterances: Sequence[Utterance]) -> list[str]:
    whisper = verifier.whisper
    transcripts_by_index: dict[int, str] = {}
    for indices, waveforms, lengths in iter_batches([utterance.audio for utterance in utterances], whisper.device):
        languages = [utterances[index].language for index in indices]
        tokens = whisper.decode_greedy(verifier.encode(waveforms, lengths), languages)
        transcripts_by_index.update(zip(indices, whisper.decode_tokens(tokens), strict=True))
    return [transcripts_by_index[index] for index in range(len(utterances))]


def _count_words(utterance: Utterance) -> int:
    return len(normalize_text(utterance.reference, utterance.language).split())


def _count_errors(utterances: Sequence[Utterance], transcripts: Sequence[str]) -> np.ndarray:
    capped_counts = []
    for utterance, transcript in zip(utterances, transcripts, strict=True):
        error_count, word_count = count_word_errors(utterance.reference, transcript, utterance.language)
        capped_counts.append(min(error_count, word_count))
    return np.array(capped_counts)


def _attack_carriers(
    verifier: Verifier, carriers: Sequence[Utterance], targets: Sequence[str], snrs_db: Sequence[int], step_count: int
) -> np.ndarray:
    """Return the margins, shape (carriers, 1 + SNRs). The first column is without an attack."""
    whisper = verifier.whisper
    margins = np.zeros((len(carriers), 1 + len(snrs_db)))
    for indices, waveforms, lengths in iter_batches([carrier.audio for carrier in carriers], whisper.device):
        languages = [carriers[index].language for index in indices]
        true_tokens = whisper.tokenize_texts([carriers[index].transcript for index in indices], languages)
        target_tokens = whisper.tokenize_texts([targets[index] for index in indices], languages)
        clean_margins, _ = compute_margins(verifier, waveforms, lengths, true_tokens, target_tokens)
        min_margins = minimize_margins(verifier, waveforms, lengths, true_tokens, target_tokens, snrs_db, step_count)
        margins[indices] = torch.column_stack([clean_margins, min_margins]).cpu().numpy()
    return margins
