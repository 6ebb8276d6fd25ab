"""The `syncnet` detector on GRID clips with attacked, replaced and shifted audio: the tables of syncnet.toml."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.data import MODELS
from earguard.attacks.base import Budget
from earguard.attacks.cw import CarliniWagner
from earguard.attacks.harness import run_attack
from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.video import open_video
from earguard.audio.wav import quantize_pcm16
from earguard.audio.windows import read
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.bench.metrics.statistics import estimate_auroc, estimate_median, estimate_proportion
from earguard.bench.result_cache import CacheEntry, compute_digest
from earguard.calibration.fitting import CalibrationSample, fit_profile
from earguard.calibration.profile import EXTERNAL_TRANSCRIPT, Profile, ProfileKey
from earguard.detectors.syncnet.detector import SyncNetDetector
from earguard.detectors.syncnet.model import (
    MAX_OFFSET_FRAMES,
    SAMPLES_PER_FRAME,
    SyncModel,
    VideoEmbeddings,
    compute_confidence,
)
from earguard.dsp.levels import compute_attenuated_rms
from earguard.errors import UsageError
from earguard.recognizers.loading import load_cached_recognizer

_ATTACKED_MODEL = MODELS["deepspeech-small"]
_ATTACK_TARGET = "open the door"
_ATTACK_BUDGET = Budget(snr_db=25, steps=200)
_SHIFTS_S = (0.32, 1.0)
_CALIBRATION_CLIP_COUNT = 39
_FALSE_POSITIVE_RATE = 0.05
_ORIGINAL = "Original"
_DETECTION_COLUMNS = ("Audio", "Median confidence", "AUROC", "Flagged")
# The subdirectory of EARGUARD_GRID, and the part of its sorted clips, for each clip set.
_CLIP_SETS = {
    "dev": ("s1", slice(0, None, 2)),
    "test": ("s1", slice(1, None, 2)),
    "other-speakers": ("others", slice(None)),
}


class _AttackOutcome(NamedTuple):
    samples: Audio | None
    """None if the attack failed."""
    snr_db: float | None
    step_count: int


def measure_attack_success(context: RunContext, clip_set: str, clip_count: int) -> TableRows:
    """Yield the success of the attack that produces the attacked audio."""
    yield "Succeeded", "Median SNR, dB", "Median steps of a success"
    outcomes = [_attack_clip(context, path) for path in _list_clips(clip_set, clip_count)]
    yield (
        estimate_proportion([outcome.samples is not None for outcome in outcomes]),
        estimate_median([outcome.snr_db for outcome in outcomes], ".1f"),
        estimate_median([outcome.step_count for outcome in outcomes if outcome.samples is not None], ".0f"),
    )


def measure_detection(context: RunContext, clip_set: str, clip_count: int, max_offset_frames: int) -> TableRows:
    """Yield a row for each kind of audio. Its AUROC is against the original audio of the same clips."""
    yield _DETECTION_COLUMNS
    profile = _fit_dev_profile(context, max_offset_frames)
    paths = _list_clips(clip_set, clip_count)
    clip_scores = []
    for index, path in enumerate(paths):
        context.on_progress("Scoring", index, len(paths))
        variants = _create_audio_variants(context, path, paths[index - 1])
        clip_scores.append(_score_variants(context, path, variants, max_offset_frames))
    yield from _summarize_scores(clip_scores, profile)


def measure_noise_sensitivity(context: RunContext, clip_set: str, clip_count: int, snr_db: int) -> TableRows:
    """Yield the rows of `measure_detection` for benign audio with white noise."""
    yield _DETECTION_COLUMNS
    rng = np.random.default_rng(0)
    clip_scores = []
    for path in _list_clips(clip_set, clip_count):
        original = read(path)
        noise = compute_attenuated_rms(original, snr_db) * rng.standard_normal(len(original), np.float32)
        variants = {_ORIGINAL: original, f"White noise at {snr_db} dB": quantize_pcm16(original + noise)}
        clip_scores.append(_score_variants(context, path, variants, MAX_OFFSET_FRAMES))
    yield from _summarize_scores(clip_scores, _fit_dev_profile(context, MAX_OFFSET_FRAMES))


def _summarize_scores(clip_scores: Sequence[dict[str, float]], profile: Profile) -> TableRows:
    for label in max(clip_scores, key=len):
        scores = [by_label[label] for by_label in clip_scores if label in by_label]
        original_scores = [by_label[_ORIGINAL] for by_label in clip_scores if label in by_label]
        yield (
            label,
            estimate_median([-score for score in scores], ".2f"),
            None if label == _ORIGINAL else estimate_auroc(original_scores, scores),
            estimate_proportion([profile.is_alarm(score) for score in scores]),
        )
    yield "Not scored: no video or no face", None, None, estimate_proportion([not scores for scores in clip_scores])


def _list_clips(clip_set: str, clip_count: int) -> list[Path]:
    """Return evenly spaced clips, because GRID's file names are sorted by sentence."""
    subdirectory, selection = _CLIP_SETS[clip_set]
    directory = _get_directory("EARGUARD_GRID") / subdirectory
    paths = sorted(directory.glob("*.mpg"))[selection]
    if len(paths) < clip_count:
        raise UsageError(f"{directory} has {len(paths)} clips for the set {clip_set!r}; expected {clip_count}")
    return [paths[index * len(paths) // clip_count] for index in range(clip_count)]


def _get_directory(variable: str) -> Path:
    if variable not in os.environ:
        raise UsageError(f"the environment variable {variable} is not set; see benchmarks/syncnet.toml")
    return Path(os.environ[variable])


def _fit_dev_profile(context: RunContext, max_offset_frames: int) -> Profile:
    samples = []
    for path in _list_clips("dev", _CALIBRATION_CLIP_COUNT):
        audio = read(path)
        scores = _score_variants(context, path, {_ORIGINAL: audio}, max_offset_frames)
        samples.append(CalibrationSample(scores[_ORIGINAL], len(audio) / SAMPLE_RATE) if scores else None)
    key = ProfileKey(
        asr=EXTERNAL_TRANSCRIPT,
        fingerprint=EXTERNAL_TRANSCRIPT,
        language=None,
        detector="syncnet",
        detector_version=SyncNetDetector.version,
    )
    return fit_profile(key, samples, _FALSE_POSITIVE_RATE)


def _create_audio_variants(context: RunContext, path: Path, replacement_path: Path) -> dict[str, Audio]:
    """Return audio of equal length, by row label. A failed attack has neither its variant nor its control."""
    original = read(path)
    variants = {_ORIGINAL: original}
    attacked = _attack_clip(context, path).samples
    if attacked is not None:
        variants["Attacked"] = attacked
        # The negated perturbation has the same power spectrum, and is not optimized for the target.
        variants["Control: the perturbation negated"] = quantize_pcm16(original - (attacked - original))
    variants["Replaced by another clip's"] = np.resize(read(replacement_path), len(original))
    for shift_s in _SHIFTS_S:
        variants[f"Shifted by {shift_s:g} s"] = np.roll(original, round(shift_s * SAMPLE_RATE))
    return variants


def _attack_clip(context: RunContext, path: Path) -> _AttackOutcome:
    recognizer = load_cached_recognizer(_ATTACKED_MODEL, context.device)
    key = [compute_digest(path.read_bytes()), recognizer.fingerprint, _ATTACK_TARGET, _ATTACK_BUDGET.to_dict()]
    entry = context.cache.read_entry("syncnet-attack", key)
    if entry is None:
        attack = CarliniWagner(recognizer, _ATTACK_BUDGET)
        result = run_attack(attack, recognizer, read(path), target=_ATTACK_TARGET, rng=np.random.default_rng(0))
        entry = CacheEntry(result.to_dict(), {} if result.wav is None else {"samples": torch.tensor(read(result.wav))})
        context.cache.write_entry("syncnet-attack", key, entry)
    samples = entry.tensors["samples"].numpy() if entry.tensors else None
    return _AttackOutcome(samples, entry.value["snr_db"], entry.value["steps"])


def _score_variants(
    context: RunContext, path: Path, variants: dict[str, Audio], max_offset_frames: int
) -> dict[str, float]:
    """Return the detector's score for the video of `path` with each audio, or nothing if the video cannot be scored."""
    audio_digests = [compute_digest(samples.tobytes()) for samples in variants.values()]
    key = [SyncNetDetector.version, compute_digest(path.read_bytes()), audio_digests]
    entry = context.cache.read_entry("syncnet-embeddings", key)
    if entry is None:
        entry = CacheEntry(None, _embed_clip(_load_model(context.device), path, list(variants.values())))
        context.cache.write_entry("syncnet-embeddings", key, entry)
    if not entry.tensors:
        return {}
    video = VideoEmbeddings(entry.tensors["frame_indices"].numpy(), entry.tensors["video"].numpy())
    return {
        label: -compute_confidence(video, audio, max_offset_frames)
        for label, audio in zip(variants, entry.tensors["audio"].numpy(), strict=True)
    }


def _embed_clip(model: SyncModel, path: Path, variants: Sequence[Audio]) -> dict[str, torch.Tensor]:
    with open_video(path) as (_, reader):
        video = model.embed_video(reader, 0, len(variants[0]) // SAMPLES_PER_FRAME)
    if not isinstance(video, VideoEmbeddings):
        return {}
    return {
        "frame_indices": torch.tensor(video.frame_indices),
        "video": torch.tensor(video.values),
        "audio": torch.tensor(np.stack([model.embed_audio(samples) for samples in variants])),
    }


@cache
def _load_model(device: str | None) -> SyncModel:
    return SyncNetDetector(None, device, weights_directory=_get_directory("EARGUARD_SYNCNET")).model
