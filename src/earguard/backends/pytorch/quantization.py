"""Reduced-precision variants of a Transformers model: int8 for scoring, and bfloat16 for attack gradients."""

import copy
import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from earguard.backends.pytorch.loading import suppress_library_logs
from earguard.backends.pytorch.onednn_linear import find_linear_layers
from earguard.backends.pytorch.precision import get_autocast_dtype
from earguard.lazy import Lazy

_INT8_MAX = 127
_MIN_SCALE = 1e-9
_logger = logging.getLogger("earguard")


class ModelVariants:
    """A frozen model and its reduced-precision variants, each of which is created on first use.

    Attributes:
        float32: The result of `load_model`.
        int8: The model with dynamically quantized linear layers. On a GPU, it is the float32 model itself.
        bfloat16: The model with its linear weights cast in advance. It must run under `enable_autocast`.
    """

    def __init__(self, load_model: Callable[[], Any], device: str) -> None:
        self._load_model = load_model
        self.float32 = Lazy(load_model)
        self.int8 = Lazy(self._load_int8_model) if device == "cpu" else self.float32
        self.bfloat16 = Lazy(self._load_bfloat16_model)

    def _load_int8_model(self) -> Any:
        if self.float32.is_created:
            return create_int8_model(self.float32.get_value())
        int8_model = create_int8_model(self._load_model())
        for parameter in int8_model.parameters():
            # A single parameter that is not copied would keep the whole checkpoint file memory-mapped.
            parameter.data = parameter.data.clone()
        return int8_model

    def _load_bfloat16_model(self) -> Any:
        return _create_bfloat16_model(self.float32.get_value())


def copy_with_shared_parameters(model: Any) -> Any:
    """Copy the module tree of `model` without copying its parameters."""
    return copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})


@torch.inference_mode(False)
def create_int8_model(model: Any) -> Any:
    if model.device.type != "cpu" or not _select_quantized_engine():
        return model
    int8_model = copy_with_shared_parameters(model)
    with suppress_library_logs():
        for name, layer in find_linear_layers(int8_model).items():
            int8_model.set_submodule(name, _DynamicQuantizedLinear(layer.weight, layer.bias))
    return int8_model


@cache
def _select_quantized_engine() -> bool:
    """Select an engine that works, and return whether there is one. On ARM, PyTorch's default may be unusable."""
    quantized: Any = torch.backends.quantized
    for engine in (quantized.engine, "qnnpack"):
        try:
            quantized.engine = engine
            with suppress_library_logs():
                _DynamicQuantizedLinear(torch.eye(2), None)(torch.ones(1, 2))
        except RuntimeError, AttributeError:
            continue
        return True
    _logger.warning("This build of PyTorch has no int8 kernels, so the auxiliary models run in float32, more slowly.")
    return False


@torch.inference_mode(False)
def _create_bfloat16_model(model: Any) -> Any:
    bfloat16_model = copy_with_shared_parameters(model)
    if model.device.type == "cpu":
        # The backward pass of the fused attention kernel is slow on a CPU.
        bfloat16_model.config._attn_implementation = "eager"
    dtype = get_autocast_dtype(model.device)
    for layer in find_linear_layers(bfloat16_model).values():
        layer.weight = nn.Parameter(layer.weight.to(dtype), requires_grad=False)
    return bfloat16_model


class _DynamicQuantizedLinear(nn.Module):
    """A linear layer with symmetric per-channel int8 weights, and inputs that are scaled per row."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        output_size = len(weight)
        scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=_MIN_SCALE) / _INT8_MAX
        zero_points = torch.zeros(output_size, dtype=torch.long)
        # torch.quantize_per_channel gives the same values, but adds a second to loading the auxiliary models.
        int8_weight = (weight * scales.reciprocal()[:, None]).round_().to(torch.int8)
        quantized_weight = torch._make_per_channel_quantized_tensor(int8_weight, scales.double(), zero_points, 0)
        self._packed_weight = torch.ops.quantized.linear_prepack(quantized_weight, None)
        self.bias = torch.zeros(output_size) if bias is None else bias.clone()

    @property
    def weight(self) -> Tensor:
        """The dequantized weight, for models such as WavLM that read it instead of calling the layer."""
        quantized_weight: Tensor = torch.ops.quantized.linear_unpack(self._packed_weight)[0]
        return quantized_weight.dequantize()

    def forward(self, inputs: Tensor) -> Tensor:
        # PyTorch uses one scale for the whole input, so a single loud frame would reduce the precision of all others.
        row_scales = torch.maximum(inputs.amax(-1, keepdim=True), -inputs.amin(-1, keepdim=True)) + _MIN_SCALE
        # The x86 kernels can overflow with 8-bit activations, so they get 7 bits.
        reduce_range = torch.backends.quantized.engine != "qnnpack"
        outputs = torch.ops.quantized.linear_dynamic(inputs / row_scales, self._packed_weight, reduce_range)
        return torch.addcmul(self.bias, outputs, row_scales)
