"""Fingerprints of model weights. Calibration profiles store them, so their values must never change."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from earguard.backends.checkpoint import WeightReader
from earguard.dsp.arrays import Array, to_numpy

_MAX_SAMPLES_PER_MATRIX = 256
_FINGERPRINT_LENGTH = 16


def compute_model_fingerprint(parameters: Iterable[Array]) -> str:
    """Hash a strided sample of every float32 weight matrix. A tied weight must occur once.

    The result distinguishes fine-tuned checkpoints, and is independent of the parameter names, their order and the
    device.
    """
    samples = []
    for parameter in parameters:
        if parameter.ndim == 2:
            values = parameter.reshape(-1)
            samples.append(to_numpy(values[:: 1 + len(values) // _MAX_SAMPLES_PER_MATRIX]).tobytes())
    return _hash_unordered(samples)


def compute_checkpoint_fingerprint(weights: WeightReader, prefixes: tuple[str, ...]) -> str:
    """Return the fingerprint of a model whose parameters are the stored weights that start with one of `prefixes`."""
    names = [name for name, shape in weights.get_shapes().items() if len(shape) == 2 and name.startswith(prefixes)]
    return compute_model_fingerprint(map(weights.read_weight, names))


def compute_file_fingerprint(paths: Iterable[Path]) -> str:
    """Hash the contents of model files, independently of their names and order."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return _hash_unordered(digests)


def _hash_unordered(chunks: list[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(chunks))).hexdigest()[:_FINGERPRINT_LENGTH]
