"""Evaluation of wav2vec 2.0's convolutional feature encoder in chunks of one second, for both backends.

Its activations take 6 MB per layer and second of audio. In chunks they stay in the CPU cache.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from earguard.dsp.arrays import Array, get_namespace, multiply_matrices, split_frames

_FRAMES_PER_CHUNK = 50
_GROUP_NORM_EPSILON = 1e-5


class Kernel(NamedTuple):
    size: int
    stride: int


def iter_chunk_patches(waveform: Array, kernels: Sequence[Kernel]) -> Iterator[Array]:
    """Yield the input patches of the first convolution for each chunk, shape (patches, kernel size)."""
    receptive_field_samples = 1
    hop_samples = 1
    for kernel in kernels:
        receptive_field_samples += (kernel.size - 1) * hop_samples
        hop_samples *= kernel.stride
    chunk_hop_samples = _FRAMES_PER_CHUNK * hop_samples
    chunk_samples = chunk_hop_samples - hop_samples + receptive_field_samples
    for start in range(0, len(waveform) - receptive_field_samples + 1, chunk_hop_samples):
        yield split_frames(waveform[start : start + chunk_samples], *kernels[0])


def fold_group_norm(
    waveform: Array, kernel: Kernel, weight: Array, norm_weight: Array, norm_bias: Array
) -> tuple[Array, Array]:
    """Return the weight, shape (channels, kernel size), and the bias of the first convolution with its normalization.

    Each channel is normalized over the whole clip. The convolution is linear, so the mean and variance of its output
    follow from the mean and covariance of its input patches. The arguments and the results are float64.
    """
    patches = split_frames(waveform, *kernel)
    mean = patches.mean(0)
    centered = patches - mean
    variance = ((weight @ (multiply_matrices(centered.T, centered) / len(patches))) * weight).sum(1)
    weight = weight * (norm_weight / get_namespace(waveform).sqrt(variance + _GROUP_NORM_EPSILON))[:, None]
    return weight, norm_bias - weight @ mean
