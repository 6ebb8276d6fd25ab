"""Random crops of the training audio."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from earguard.audio import SAMPLE_RATE, Audio
from earguard.training.cropping import PcmClip, sample_crop
from earguard.verifier.batching import create_length_mask, stack_clips
from earguard.verifier.features import HOP_SAMPLES, MIN_PADDING_SAMPLES, PADDED_DURATIONS_S

_DURATION_WEIGHTS_BY_S = {2: 15, 3: 18, 4: 17, 5: 14, 6: 10, 7: 7, 8: 6, 10: 5, 13: 4, 17: 2, 28: 2}
"""Favors the durations of commands, on which one word is the largest fraction of an attacker's budget."""
_SPEED_FACTORS = (0.875, 0.9375, 1.0, 1.0, 1.0625, 1.125)
_MIN_PART_SAMPLES = SAMPLE_RATE // 2


@dataclass(frozen=True)
class SpeechSource:
    """The clips of one training input."""

    clips: Sequence[PcmClip]
    weight: float
    """Proportional to the probability that a crop comes from this source."""
    language: str | None = None
    """The language of every clip. If it is None, the teacher detects the language of each crop."""


class CropBatch(NamedTuple):
    """Crops that are zero-padded to one of `PADDED_DURATIONS_S`."""

    waveforms: Tensor
    lengths: Tensor
    languages: list[str | None]


def sample_crops(
    sources: Sequence[SpeechSource], batch_duration_s: int, rng: np.random.Generator, device: torch.device
) -> CropBatch:
    """Sample a padded duration and a speed factor, and as many crops as fit in `batch_duration_s`."""
    durations_s = [duration_s for duration_s in PADDED_DURATIONS_S if duration_s <= batch_duration_s]
    duration_index = _sample_indices([_DURATION_WEIGHTS_BY_S[duration_s] for duration_s in durations_s], 1, rng)[0]
    duration_s = durations_s[duration_index]
    shorter_duration_s = durations_s[duration_index - 1] if duration_index else 0
    speed = float(rng.choice(_SPEED_FACTORS))
    padded_length = duration_s * SAMPLE_RATE
    min_length = int(shorter_duration_s * SAMPLE_RATE * speed)
    max_length = int((padded_length - MIN_PADDING_SAMPLES) * speed)

    source_indices = _sample_indices([source.weight for source in sources], batch_duration_s // duration_s, rng)
    crops = [_sample_utterance(sources[index], min_length, max_length, rng) for index in source_indices]
    waveforms, lengths = stack_clips(crops, round(padded_length * speed), device)
    # Truncating or zero-padding the spectrum resamples the waveform, which changes both tempo and pitch.
    waveforms = torch.fft.irfft(torch.fft.rfft(waveforms), padded_length)
    lengths = (lengths / speed).ceil().long()
    waveforms = waveforms * create_length_mask(lengths, padded_length)
    return CropBatch(waveforms, lengths, [sources[index].language for index in source_indices])


def _sample_indices(weights: Sequence[float], count: int, rng: np.random.Generator) -> list[int]:
    probabilities = np.array(weights) / sum(weights)
    return [int(index) for index in rng.choice(len(weights), count, p=probabilities)]


def _sample_utterance(source: SpeechSource, min_length: int, max_length: int, rng: np.random.Generator) -> Audio:
    """Return at most `max_length` samples.

    Crops are concatenated up to about `min_length`, which turns isolated words into sequences. A source without a
    language may mix languages, so it contributes a single crop.
    """
    frame_offset = np.zeros(rng.integers(HOP_SAMPLES), np.float32)
    parts = [frame_offset]
    length = len(frame_offset)
    while True:
        clip = source.clips[int(rng.integers(len(source.clips)))]
        parts.append(sample_crop(clip, max_length - length, rng))
        length += len(parts[-1])
        if source.language is None or length >= min_length or max_length - length < _MIN_PART_SAMPLES:
            return np.concatenate(parts)
