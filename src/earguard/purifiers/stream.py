"""Purification of a recording of any length, in constant memory and without discontinuities."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from earguard.audio import MAX_SEGMENT_SAMPLES, SAMPLE_RATE, Audio
from earguard.errors import ModelError
from earguard.purifiers.base import Purifier, apply_purifier

_HOP_SAMPLES = 5 * SAMPLE_RATE
_CONTEXT_SAMPLES = SAMPLE_RATE // 4
_CROSSFADE_SAMPLES = SAMPLE_RATE // 20

type RngFactory = Callable[[Audio], np.random.Generator]


def purify_stream(purifier: Purifier, chunks: Iterable[Audio], create_rng: RngFactory) -> Iterator[Audio]:
    """Yield the purified audio, with the same total sample count as `chunks`.

    A recording of up to 30 s is purified in one call. A longer one is split into overlapping blocks of 5 s, which is
    short enough to track the level of each speaker. The block edges lack context, and are discarded.

    Args:
        purifier: The purifier to apply.
        chunks: Consecutive mono 16 kHz chunks of any length.
        create_rng: Returns the RNG for one block, given its samples.

    Raises:
        ModelError: The purifier changed the sample count, or returned a non-finite sample.
    """
    buffer = np.zeros(0, np.float32)
    previous_tail = np.zeros(0, np.float32)
    output_start = 0
    max_buffered_samples = MAX_SEGMENT_SAMPLES
    for chunk in chunks:
        buffer = np.concatenate([buffer, chunk])
        while len(buffer) > max_buffered_samples:
            output_end = output_start + _HOP_SAMPLES
            block = _purify_block(purifier, buffer[: output_end + _CROSSFADE_SAMPLES + _CONTEXT_SAMPLES], create_rng)
            yield _apply_crossfade(previous_tail, block[output_start:output_end])
            previous_tail = block[output_end : output_end + _CROSSFADE_SAMPLES]
            buffer = buffer[output_end - _CONTEXT_SAMPLES :]
            output_start = _CONTEXT_SAMPLES
            max_buffered_samples = 2 * _HOP_SAMPLES
    if len(buffer):
        yield _apply_crossfade(previous_tail, _purify_block(purifier, buffer, create_rng)[output_start:])


def _purify_block(purifier: Purifier, samples: Audio, create_rng: RngFactory) -> Audio:
    purified = apply_purifier(purifier, samples, create_rng(samples))
    if purified.shape != samples.shape:
        raise ModelError(f"the purifier returned shape {purified.shape} for an input of shape {samples.shape}")
    if not np.isfinite(purified).all():
        raise ModelError("the purifier returned a non-finite sample")
    return purified


def _apply_crossfade(previous_tail: Audio, block: Audio) -> Audio:
    """Fade from `previous_tail` into the start of `block` at constant power, for any correlation between the two."""
    head = block[: len(previous_tail)]
    ramp = np.linspace(0, 1, len(previous_tail), dtype=np.float32)
    norm_product = np.linalg.norm(previous_tail) * np.linalg.norm(head) + 1e-20
    correlation = max(0.0, float(previous_tail @ head / norm_product))
    mixed_power = 1 - 2 * (1 - correlation) * ramp * (1 - ramp)
    mixed = ((1 - ramp) * previous_tail + ramp * head) / np.sqrt(mixed_power)
    return np.concatenate([mixed, block[len(previous_tail) :]])
