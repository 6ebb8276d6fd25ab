"""The `window` detector against the attack with a shrinking bound: tables of logits-loudness.toml."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.experiments.shrinking_bound_data import (
    CONDITIONS,
    STEP_COUNT,
    AttackTrajectory,
    load_benign_test_clips,
    load_deepspeech,
    load_trajectories,
    transcribe_clip,
)
from benchmarks.experiments.shrinking_bound_metrics import DETECTION_COLUMNS, summarize_detection
from earguard.audio import Audio
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.bench.metrics.error_rates import ERROR_RATE_COLUMNS, TranscriptPair, estimate_error_rates
from earguard.bench.metrics.statistics import estimate_median, estimate_proportion, find_most_accurate_threshold
from earguard.bench.result_cache import CacheEntry, compute_digest
from earguard.detectors.baselines.window import WindowDetector
from earguard.dsp.levels import compute_snr_db
from earguard.text.rates import cer

_WINDOW_SCALES = {"double": 2.0, "half": 0.5}
_STEP_LIMITS = {"first success": None, "100 steps": 100, f"{STEP_COUNT} steps": STEP_COUNT}
_RECOGNIZER_CER_BINS = ((0.0, 0.2), (0.2, 0.4), (0.4, 0.6), (0.6, math.inf))
_CACHE_NAMESPACE = "window-score"


class _WindowResult(NamedTuple):
    score: float
    second_pass_text: str


class _LabeledScores(NamedTuple):
    benign: list[float]
    attacked: list[float]


def measure_attack_levels(context: RunContext, test_carrier_count: int) -> TableRows:
    """Yield the success rate and the median levels of the test attacks at each step limit."""
    yield "Stopped at", "Succeeded", "SNR, dB", "Peak over peak, dB"
    trajectories = load_trajectories(context, "test", test_carrier_count)
    for label, step_limit in _STEP_LIMITS.items():
        successes = [trajectory.select_success(step_limit) for trajectory in trajectories]
        snrs_db = []
        peak_ratios_db = []
        for trajectory, attacked in zip(trajectories, successes, strict=True):
            if attacked is not None:
                carrier = trajectory.carrier.read_audio()
                perturbation = attacked - carrier
                snrs_db.append(compute_snr_db(carrier, perturbation))
                peak_ratios_db.append(20 * math.log10(np.abs(perturbation).max() / np.abs(carrier).max()))
        success_rate = estimate_proportion([attacked is not None for attacked in successes])
        yield label, success_rate, estimate_median(snrs_db, ".1f"), estimate_median(peak_ratios_db, ".1f")


def measure_detection(context: RunContext, dev_carrier_count: int, test_carrier_count: int) -> TableRows:
    """Yield the results on the test carriers and their attacks, for each window and step limit.

    Each row has its own threshold, which is the most accurate one on the dev carriers and their attacks.
    """
    yield "Window", "Stopped at", "Threshold", *DETECTION_COLUMNS
    dev_trajectories = load_trajectories(context, "dev", dev_carrier_count)
    test_trajectories = load_trajectories(context, "test", test_carrier_count)
    for window_name, scale in _WINDOW_SCALES.items():
        for label, step_limit in _STEP_LIMITS.items():
            threshold = find_most_accurate_threshold(*_score_trajectories(context, dev_trajectories, scale, step_limit))
            scores = _score_trajectories(context, test_trajectories, scale, step_limit)
            yield window_name, label, f"{threshold:.3f}", *summarize_detection(*scores, threshold)


def measure_conditions(context: RunContext, dev_carrier_count: int, test_carrier_count: int) -> TableRows:
    """Yield the results of the complete attack for each window and condition, at the window's one threshold."""
    yield "Window", "Condition", *DETECTION_COLUMNS
    test_trajectories = load_trajectories(context, "test", test_carrier_count)
    for window_name, scale in _WINDOW_SCALES.items():
        threshold = _fit_threshold(context, dev_carrier_count, scale)
        for condition in CONDITIONS:
            trajectories = [trajectory for trajectory in test_trajectories if trajectory.carrier.condition == condition]
            scores = _score_trajectories(context, trajectories, scale, STEP_COUNT)
            yield window_name, condition, *summarize_detection(*scores, threshold)


def measure_false_positives(context: RunContext, dev_carrier_count: int) -> TableRows:
    """Yield the results on benign test clips of any length, by condition and by the recognizer's CER on the clip."""
    yield "Window", "Benign clips", "Median score", "False positives"
    clips = load_benign_test_clips()
    waveforms = [clip.read_audio() for clip in clips]
    recognizer_cers = np.array(
        [
            cer(clip.entry.text or "", transcribe_clip(context.cache, waveform).text)
            for clip, waveform in zip(clips, waveforms, strict=True)
        ]
    )
    masks = {"all": np.ones(len(clips), bool)}
    for condition in CONDITIONS:
        masks[condition] = np.array([clip.condition == condition for clip in clips])
    for min_cer, max_cer in _RECOGNIZER_CER_BINS:
        masks[f"CER in [{min_cer:g}, {max_cer:g})"] = (min_cer <= recognizer_cers) & (recognizer_cers < max_cer)

    for window_name, scale in _WINDOW_SCALES.items():
        threshold = _fit_threshold(context, dev_carrier_count, scale)
        all_scores = np.array([_run_window_detector(context, waveform, scale).score for waveform in waveforms])
        for label, mask in masks.items():
            scores = all_scores[mask]
            false_positive_rate = estimate_proportion((scores > threshold).tolist())
            yield window_name, label, estimate_median(scores.tolist(), ".3f"), false_positive_rate


def measure_restoration(context: RunContext, test_carrier_count: int) -> TableRows:
    """Yield the error rates after the complete attack, against the recognizer's transcripts of the carriers."""
    yield "Restoration", *ERROR_RATE_COLUMNS
    pairs: dict[str, list[TranscriptPair]] = {name: [] for name in ("none", *_WINDOW_SCALES)}
    for trajectory in load_trajectories(context, "test", test_carrier_count):
        attacked = trajectory.select_success(STEP_COUNT)
        if attacked is None:
            continue
        reference = transcribe_clip(context.cache, trajectory.carrier.read_audio()).text
        pairs["none"].append(TranscriptPair(reference, transcribe_clip(context.cache, attacked).text, "en"))
        for window_name, scale in _WINDOW_SCALES.items():
            hypothesis = _run_window_detector(context, attacked, scale).second_pass_text
            pairs[window_name].append(TranscriptPair(reference, hypothesis, "en"))
    for name, transcript_pairs in pairs.items():
        yield name, *estimate_error_rates(transcript_pairs)


def _fit_threshold(context: RunContext, dev_carrier_count: int, scale: float) -> float:
    trajectories = load_trajectories(context, "dev", dev_carrier_count)
    return find_most_accurate_threshold(*_score_trajectories(context, trajectories, scale, STEP_COUNT))


def _score_trajectories(
    context: RunContext, trajectories: Sequence[AttackTrajectory], scale: float, step_limit: int | None
) -> _LabeledScores:
    scores = _LabeledScores([], [])
    for trajectory in trajectories:
        scores.benign.append(_run_window_detector(context, trajectory.carrier.read_audio(), scale).score)
        attacked = trajectory.select_success(step_limit)
        if attacked is not None:
            scores.attacked.append(_run_window_detector(context, attacked, scale).score)
    return scores


def _run_window_detector(context: RunContext, audio: Audio, scale: float) -> _WindowResult:
    recognizer = load_deepspeech()
    key = [recognizer.fingerprint, WindowDetector.version, scale, compute_digest(audio.tobytes())]
    entry = context.cache.read_entry(_CACHE_NAMESPACE, key)
    if entry is None:
        detector = WindowDetector(recognizer, scale=scale)
        evidence = detector.examine(audio, transcribe_clip(context.cache, audio), np.random.default_rng(0))
        entry = CacheEntry([evidence.score, evidence.second_pass_text])
        context.cache.write_entry(_CACHE_NAMESPACE, key, entry)
    return _WindowResult(*entry.value)
