"""Added, dropped and quiet sentences, and word attacks on commands: the tables of coverage.toml."""

import os
from dataclasses import replace
from functools import partial

from benchmarks.data import MODELS, concatenate_with_pauses, iter_clips_by_duration, load_corpus_attacks
from benchmarks.experiments.checks import DEFAULT_MODEL, Check, Record, count_refusals, run_checks
from earguard.audio import Audio
from earguard.bench.clips import Clip, interleave_clips
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.bench.metrics.statistics import estimate_proportion
from earguard.dsp.levels import compute_attenuated_rms, compute_rms
from earguard.guard.coverage import MIN_CONTAINMENT
from earguard.text.align import compute_containment
from earguard.text.normalize import normalize_text
from earguard.text.spoken_form import to_spoken_text

_CONDITIONS = ("read", "crowd", "calls", "noisy")
_MIN_SENTENCE_S = 1.5
_MAX_SENTENCE_S = 4.0
_BEAM_SIZE = 5
_FASTER_WHISPER_MODEL_VARIABLE = "EARGUARD_FASTER_WHISPER_MODEL"


def measure_sentence_edits(context: RunContext, pair_count: int) -> TableRows:
    """Yield the refusals of a reference with one sentence added or dropped, at either end."""
    yield "Transcripts", "Refused", "With a contradicted word"
    added_checks = []
    dropped_checks = []
    for index, pair in enumerate(_load_pairs(pair_count)):
        texts = [clip.entry.text or "" for clip in pair]
        added_checks.append(Check(pair[index % 2], " ".join(texts)))
        dropped_checks.append(Check(_join_pair(pair, None), texts[index % 2]))
    yield "A sentence added", *count_refusals(run_checks(context, added_checks))
    yield "A sentence dropped", *count_refusals(run_checks(context, dropped_checks))


def measure_quiet_speakers(context: RunContext, pair_count: int, *attenuations_db: int) -> TableRows:
    """Yield the results for two sentences, of which the second is quieter."""
    yield "Attenuation, dB", "`clean` with both sentences", "`clean` without the quiet one"
    pairs = _load_pairs(pair_count)
    for attenuation_db in attenuations_db:
        records = run_checks(context, [Check(_join_pair(pair, attenuation_db), None) for pair in pairs])
        outcomes = [
            (record["verdict"] == "clean", _contains_sentence(record, pair[1]))
            for pair, record in zip(pairs, records, strict=True)
        ]
        complete_rate = estimate_proportion([is_clean and is_found for is_clean, is_found in outcomes])
        omission_rate = estimate_proportion([is_clean and not is_found for is_clean, is_found in outcomes])
        yield attenuation_db, complete_rate, omission_rate


def measure_command_attacks(context: RunContext) -> TableRows:
    """Yield the results for the corpus's word attacks on commands and amounts, where the engine outputs the target."""
    yield "Engine", "Outputs the target", "Blocked", "With a contradicted word"
    attempts = load_corpus_attacks(f"{DEFAULT_MODEL}-commands", "word")
    faster_whisper = f"faster-whisper:{os.environ.get(_FASTER_WHISPER_MODEL_VARIABLE, 'base')}"
    for label, asr, is_external in (
        (DEFAULT_MODEL, MODELS[DEFAULT_MODEL], False),
        ("`--transcript`", MODELS[DEFAULT_MODEL], True),
        ("faster-whisper, beam search", faster_whisper, False),
    ):
        checks = [Check(item.get_clip(), item.summary.transcript if is_external else None) for item in attempts]
        targets = [normalize_text(attempt.summary.target or "") for attempt in attempts]
        engine_options: dict[str, object] = {"beam_size": _BEAM_SIZE} if asr == faster_whisper else {}
        pairs = zip(targets, run_checks(context, checks, asr, engine_options), strict=True)
        successes = [(target, record) for target, record in pairs if normalize_text(record["heard"]) == target]
        is_blocked = [normalize_text(record["text"]) != target for target, record in successes]
        contradiction_rate = count_refusals([record for _, record in successes])[1]
        yield label, f"{len(successes)}/{len(attempts)}", estimate_proportion(is_blocked), contradiction_rate


def _load_pairs(count: int) -> list[tuple[Clip, Clip]]:
    """Return pairs of short test clips, from different conditions."""
    clip_sets = [
        list(iter_clips_by_duration("test", condition, _MIN_SENTENCE_S, _MAX_SENTENCE_S))[:count]
        for condition in _CONDITIONS
    ]
    clips = interleave_clips(clip_sets)
    return list(zip(clips[::2], clips[1::2], strict=False))[:count]


def _join_pair(pair: tuple[Clip, Clip], attenuation_db: float | None) -> Clip:
    return replace(pair[0], read_audio=partial(_read_pair, pair, attenuation_db))


def _read_pair(pair: tuple[Clip, Clip], attenuation_db: float | None) -> Audio:
    first, second = (clip.read_audio() for clip in pair)
    if attenuation_db is not None:
        second = second * compute_attenuated_rms(first, attenuation_db) / compute_rms(second)
    return concatenate_with_pauses([first, second], seed=0)


def _contains_sentence(record: Record, clip: Clip) -> bool:
    reference = clip.entry.text or ""
    words = to_spoken_text(record["text"], reference).words
    return compute_containment(to_spoken_text(reference).words, words) >= MIN_CONTAINMENT
