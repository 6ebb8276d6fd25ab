"""The array operations that NumPy and PyTorch spell differently.

Code that uses only these, and the functions that both libraries share, runs without PyTorch on a NumPy array, and is
differentiable on a tensor.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = Any
"""A NumPy array or a PyTorch tensor. A function returns the same kind that it receives."""


def is_tensor(values: Array) -> bool:
    return not isinstance(values, np.ndarray | np.generic)


def get_namespace(values: Array) -> Any:
    """Return the module `numpy` or `torch`."""
    return sys.modules["torch"] if is_tensor(values) else np


def to_numpy(values: Array) -> NDArray[Any]:
    array: NDArray[Any] = values.numpy(force=True) if is_tensor(values) else values
    return array


def convert_like(values: NDArray[Any], reference: Array) -> Array:
    """Return `values` with the library and the device of `reference`. The result may share its memory."""
    if not is_tensor(reference):
        return values
    return get_namespace(reference).from_numpy(values).to(reference.device, non_blocking=True)


def stop_gradient(values: Array) -> Array:
    return values.detach() if is_tensor(values) else values


def multiply_matrices(first: Array, second: Array) -> Array:
    """Return `first @ second`. NumPy's avoids BLAS, whose threads would spin while ONNX Runtime needs the cores."""
    if is_tensor(first):
        return first @ second
    return np.einsum("...ij,...kj->...ik", np.ascontiguousarray(first), np.ascontiguousarray(second.mT))


def pad_last_axis(values: Array, before: int, after: int, mode: str = "constant") -> Array:
    """Pad with zeros or, if `mode` is "reflect", with the mirror image."""
    if is_tensor(values):
        return get_namespace(values).nn.functional.pad(values[None], (before, after), mode)[0]
    padding: Any = [(0, 0)] * (values.ndim - 1) + [(before, after)]
    return np.pad(values, padding, "reflect" if mode == "reflect" else "constant")


def split_frames(values: Array, frame_length: int, hop_length: int) -> Array:
    """Return a view of the complete frames along the last axis, shape (..., frames, `frame_length`)."""
    if is_tensor(values):
        return values.unfold(-1, frame_length, hop_length)
    return np.lib.stride_tricks.sliding_window_view(values, frame_length, -1)[..., ::hop_length, :]


def overlap_add(frames: Array, hop_length: int) -> Array:
    """Sum frames of shape (..., frames, frame length) at intervals of `hop_length`."""
    *batch_shape, frame_count, frame_length = frames.shape
    hop_count = -(-frame_length // hop_length)
    frames = pad_last_axis(frames, 0, hop_count * hop_length - frame_length)
    total: Array = 0
    for index in range(hop_count):
        start = index * hop_length
        blocks = frames[..., start : start + hop_length].reshape(*batch_shape, -1)
        total = total + pad_last_axis(blocks, start, (hop_count - 1) * hop_length - start)
    return total[..., : (frame_count - 1) * hop_length + frame_length]
