"""The inference-mode components of feed-forward nnet3 networks: TDNN and TDNN-F."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from earguard.recognizers.kaldi.binary_reader import KaldiReader, decode_float

type _Fields = dict[str, Any]
"""The value after each token of a component. A scalar remains in bytes, because the file does not record its type."""

_TENSOR_PREFIXES = (b"FV", b"FM", b"DV", b"DM")


@dataclass(frozen=True)
class Component:
    """A function of the input frames at `time_offsets`, which are concatenated along the last dimension."""

    function: Callable[[Tensor], Tensor]
    time_offsets: tuple[int, ...] = (0,)


def read_component(reader: KaldiReader) -> Component:
    """Read one component, or raise `ValueError` if its type is not supported."""
    type_name = reader.read_token().strip("<>")
    if type_name not in _COMPONENT_FACTORIES:
        raise ValueError(f"the component type {type_name!r} is not supported; only TDNN and TDNN-F networks are")
    fields: _Fields = {}
    while (token := reader.read_token()) != f"</{type_name}>":
        if token == "<TimeOffsets>":
            fields[token] = reader.read_int_vector()
        while reader.peek_bytes(1) != b"<":
            fields[token] = _read_value(reader)
    return _COMPONENT_FACTORIES[type_name](fields)


def _read_value(reader: KaldiReader) -> Any:
    if reader.peek_bytes(2) in _TENSOR_PREFIXES:
        return reader.read_tensor()
    if reader.peek_bytes(1) in (b"T", b"F"):
        return bytes(reader.read_bytes(1)) == b"T"
    return reader.read_scalar_bytes()


def _create_affine(fields: _Fields) -> Component:
    weight = torch.tensor(fields["<LinearParams>"], dtype=torch.float32)
    bias = torch.tensor(fields["<BiasParams>"], dtype=torch.float32)
    function = partial(linear, weight=weight, bias=bias if len(bias) else None)
    return Component(function, tuple(fields.get("<TimeOffsets>", [0])))


def _create_linear(fields: _Fields) -> Component:
    return Component(partial(linear, weight=torch.tensor(fields["<Params>"], dtype=torch.float32)))


def _create_batch_norm(fields: _Fields) -> Component:
    variance = np.maximum(fields["<StatsVar>"], 0) + decode_float(fields["<Epsilon>"])
    block_scale = decode_float(fields["<TargetRms>"]) / np.sqrt(variance)
    block_count = int.from_bytes(fields["<Dim>"], "little") // len(block_scale)
    scale = torch.tensor(np.tile(block_scale, block_count), dtype=torch.float32)
    shift = torch.tensor(np.tile(-fields["<StatsMean>"] * block_scale, block_count), dtype=torch.float32)
    return Component(lambda inputs: torch.addcmul(shift, inputs, scale))


def _create_identity(fields: _Fields) -> Component:
    return Component(lambda inputs: inputs)


_COMPONENT_FACTORIES: dict[str, Callable[[_Fields], Component]] = {
    "AffineComponent": _create_affine,
    "FixedAffineComponent": _create_affine,
    "NaturalGradientAffineComponent": _create_affine,
    "TdnnComponent": _create_affine,
    "LinearComponent": _create_linear,
    "BatchNormComponent": _create_batch_norm,
    "RectifiedLinearComponent": lambda fields: Component(torch.relu),
    "LogSoftmaxComponent": lambda fields: Component(partial(torch.log_softmax, dim=-1)),
    "NoOpComponent": _create_identity,
    "GeneralDropoutComponent": _create_identity,
    "SpecAugmentTimeMaskComponent": _create_identity,
}
