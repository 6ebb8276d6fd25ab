"""Purification of whole recordings, with keyed randomness."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from earguard.atomic_write import open_atomic
from earguard.audio import SAMPLE_RATE, Audio, AudioSource
from earguard.audio.wav import write_wav
from earguard.audio.windows import stream_mono
from earguard.detectors.spec import DefenseLike, DefenseSpec, create_purifier
from earguard.errors import UsageError
from earguard.guard.rng import KeyedRngFactory
from earguard.jobs.base import Job, ProgressCallback
from earguard.purifiers import PURIFIERS
from earguard.purifiers.base import Purifier
from earguard.purifiers.stream import purify_stream


def purify(
    audio: AudioSource,
    method: DefenseLike,
    *,
    sample_rate: int | None = None,
    device: str | None = None,
    seed: int | None = None,
) -> Audio:
    """Purify a recording.

    Args:
        audio: A path, encoded bytes, a binary file, or an array.
        method: A purifier from `earguard list`, optionally as `NAME:OPTION=VALUE` or `NAME:DIRECTORY`. It can also be
            a class, an instance or a function.
        sample_rate: In Hz; required for an array.
        device: A PyTorch device name. The default is CUDA if available.
        seed: Makes the result reproducible by anyone. The default is a secret key.

    Returns:
        Mono float32 samples at 16 kHz, with the duration of the input.
    """
    job = PurifyJob(device, DefenseSpec.parse(method), KeyedRngFactory(seed))
    return np.concatenate([np.zeros(0, np.float32), *job.iter_purified_chunks(audio, sample_rate)])


@dataclass(frozen=True, eq=False)
class PurifyJob(Job):
    """An item is a recording and the path of the WAV file to write. The result is the duration in seconds."""

    spec: DefenseSpec
    rng_factory: KeyedRngFactory

    def load(self) -> Purifier:
        return self._purifier

    def iter_purified_chunks(self, source: AudioSource, sample_rate: int | None) -> Iterator[Audio]:
        return purify_stream(self._purifier, stream_mono(source, sample_rate), self.rng_factory.create_rng)

    def __call__(self, item: tuple[AudioSource, Path], on_progress: ProgressCallback) -> float:
        source, output_path = item
        with open_atomic(output_path) as file:
            sample_count = write_wav(file, self.iter_purified_chunks(source, None))
        return sample_count / SAMPLE_RATE

    @cached_property
    def _purifier(self) -> Purifier:
        if not self.spec.is_purifier:
            raise UsageError(f"{self.spec.name} is a detector; valid purifiers: {', '.join(PURIFIERS.list_names())}")
        return create_purifier(self.spec, self.device)
