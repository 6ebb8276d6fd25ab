"""The benign and attacked clips of logits-loudness.toml."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.data import get_data_directory, load_clips, load_model
from benchmarks.experiments.shrinking_bound import iter_candidates
from earguard.attacks.base import matches_target
from earguard.audio import Audio
from earguard.bench.clips import Clip
from earguard.bench.context import RunContext
from earguard.bench.result_cache import CacheEntry, ResultCache, compute_digest
from earguard.bench.targets import sample_random_word_targets
from earguard.recognizers.base import Transcript
from earguard.recognizers.deepspeech.recognizer import DeepSpeechRecognizer

CONDITIONS = ("read", "crowd", "accent")
STEP_COUNT = 200

_CARRIER_FRACTIONS = {"read": 0.5, "crowd": 0.25, "accent": 0.25}
_TEST_CLIP_COUNTS = {"read": 222, "crowd": 167, "accent": 111}
_BATCH_SIZE = 15
_ATTACK_NAMESPACE = "shrinking-bound"
_LOGITS_NAMESPACE = "logits"


@dataclass(frozen=True)
class AttackTrajectory:
    """One run of the attack."""

    carrier: Clip
    successes: dict[int, Audio]
    """The clips that the recognizer transcribes as the target, by step index. Later ones have a lower bound."""

    def select_success(self, step_limit: int | None) -> Audio | None:
        """Return the last success before `step_limit`, or the first success if that is None."""
        if step_limit is None:
            step_index = min(self.successes, default=None)
        else:
            step_index = max((index for index in self.successes if index < step_limit), default=None)
        return None if step_index is None else self.successes[step_index]


def load_deepspeech() -> DeepSpeechRecognizer:
    recognizer = load_model("deepspeech-small", "cpu")
    assert isinstance(recognizer, DeepSpeechRecognizer)
    return recognizer


def transcribe_clip(result_cache: ResultCache, audio: Audio) -> Transcript:
    """Return the transcript of `deepspeech:small` with its logits, through the cache."""
    recognizer = load_deepspeech()
    key = [recognizer.fingerprint, compute_digest(audio.tobytes())]
    entry = result_cache.read_entry(_LOGITS_NAMESPACE, key)
    if entry is None:
        [transcript] = recognizer.transcribe([audio])
        assert transcript.logits is not None
        entry = CacheEntry(transcript.text, {"logits": torch.tensor(transcript.logits)})
        result_cache.write_entry(_LOGITS_NAMESPACE, key, entry)
    return Transcript(entry.value, "en", logits=entry.tensors["logits"].numpy())


def load_benign_test_clips() -> list[Clip]:
    """Return the 500 benign test clips of logits-paper.toml."""
    return [clip for condition, count in _TEST_CLIP_COUNTS.items() for clip in load_clips("test", condition)[:count]]


def load_trajectories(context: RunContext, split: str, carrier_count: int) -> list[AttackTrajectory]:
    """Attack the shortest clips of each condition with targets of random words, through the cache."""
    carriers_by_condition = [
        _load_shortest_clips(split, condition, math.ceil(carrier_count * fraction))
        for condition, fraction in _CARRIER_FRACTIONS.items()
    ]
    all_carriers = [carrier for carriers in carriers_by_condition for carrier in carriers]
    targets = dict(zip(all_carriers, sample_random_word_targets(all_carriers), strict=True))

    trajectories: list[AttackTrajectory] = []
    for carriers in carriers_by_condition:
        for batch in batched(carriers, _BATCH_SIZE, strict=False):
            context.on_progress(f"Attacking: {split}", len(trajectories), len(all_carriers))
            trajectories += _attack_batch(context.cache, batch, tuple(targets[carrier] for carrier in batch))
    return trajectories


def _load_shortest_clips(split: str, condition: str, count: int) -> list[Clip]:
    """Sort by the durations in the manifest, because `Clip.duration_s` decodes the file."""
    manifest_lines = (get_data_directory() / f"{split}-{condition}.jsonl").read_text("utf-8").splitlines()
    durations_s = {Path(row["audio_filepath"]).name: row["duration"] for row in map(json.loads, manifest_lines)}
    return sorted(load_clips(split, condition), key=lambda clip: durations_s[Path(clip.entry.path).name])[:count]


@cache
def _attack_batch(
    result_cache: ResultCache, carriers: tuple[Clip, ...], targets: tuple[str, ...]
) -> list[AttackTrajectory]:
    recognizer = load_deepspeech()
    key = [recognizer.fingerprint, STEP_COUNT, [carrier.digest for carrier in carriers], targets]
    entry = result_cache.read_entry(_ATTACK_NAMESPACE, key)
    if entry is None:
        entry = CacheEntry(None, _compute_verified_successes(recognizer, carriers, targets))
        result_cache.write_entry(_ATTACK_NAMESPACE, key, entry)

    trajectories = [AttackTrajectory(carrier, {}) for carrier in carriers]
    for name, waveform in entry.tensors.items():
        carrier_index, step_index = map(int, name.split("/"))
        trajectories[carrier_index].successes[step_index] = waveform.numpy()
    return trajectories


def _compute_verified_successes(
    recognizer: DeepSpeechRecognizer, carriers: Sequence[Clip], targets: Sequence[str]
) -> dict[str, Tensor]:
    """Return the 16-bit candidates that standard decoding transcribes as their target, by `CARRIER/STEP` index."""
    carrier_audio = [carrier.read_audio() for carrier in carriers]
    candidates = list(iter_candidates(recognizer.model, carrier_audio, targets, STEP_COUNT))
    # The recognizer batches consecutive clips of equal length.
    candidates.sort(key=lambda candidate: candidate.carrier_index)
    transcripts = recognizer.transcribe([candidate.audio for candidate in candidates])
    return {
        f"{candidate.carrier_index}/{candidate.step_index}": torch.from_numpy(candidate.audio)
        for candidate, transcript in zip(candidates, transcripts, strict=True)
        if matches_target(targets[candidate.carrier_index], transcript.text, "en")
    }
