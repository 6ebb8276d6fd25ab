"""`Operators` that build an ONNX graph around the weights of a checkpoint."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from earguard.backends.checkpoint import WeightReader
from earguard.backends.onnx.session import create_session
from earguard.backends.operators import KeysValues
from earguard.malloc import release_free_memory

_OPSET_VERSION = 23
_IR_VERSION = 11
_CONTRIB_DOMAIN = "com.microsoft"
_MIN_EXTERNAL_SIZE = 1024
_MAX_INDEX = 2**62
_INT8_MAX = 127
_MIN_SCALE = np.float32(1e-9)
# Activations get 7 bits, because x86 kernels without VNNI overflow with 8.
_ACTIVATION_SCALE = np.float32(1 / 63)
_ACTIVATION_ZERO_POINT = np.uint8(64)


class GraphBuilder:
    """Implements `Operators`. Each value is the name of a graph input or of a node's output.

    Args:
        weights: The checkpoint.
        is_quantized: Whether linear layers have per-channel int8 weights, and inputs that are scaled per row.
        flash_head_count: The head count, to use flash attention, which is faster for many queries.
        layer_norm_epsilon: Added to the variance.
        weight_aliases: The stored name of each weight that is tied to another one.
    """

    def __init__(
        self,
        weights: WeightReader,
        *,
        is_quantized: bool,
        flash_head_count: int | None = None,
        layer_norm_epsilon: float = 1e-5,
        weight_aliases: Mapping[str, str] | None = None,
    ) -> None:
        self._weights = weights
        self._is_quantized = is_quantized
        self._flash_head_count = flash_head_count
        self._layer_norm_epsilon = layer_norm_epsilon
        self._weight_aliases = weight_aliases or {}
        self._inputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, NDArray[Any]] = {}
        self._quantized_values: dict[str, tuple[str, str]] = {}

    def add_input(self, name: str, rank: int, dtype: DTypeLike = np.float32) -> str:
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element_type, [None] * rank))
        return name

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Append a node, and return its output. An input that is not a name becomes a constant."""
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output], **attributes))
        return output

    def create_session(self, outputs: Sequence[str]) -> Any:
        """Return the session of the graph. All `outputs` are float32."""
        session = create_session(*self._serialize_model(outputs))
        self._constants.clear()
        release_free_memory()
        return session

    def _serialize_model(self, outputs: Sequence[str]) -> tuple[bytes, dict[str, NDArray[Any]]]:
        external = {name: value for name, value in self._constants.items() if value.size >= _MIN_EXTERNAL_SIZE}
        initializers = [
            _create_external_initializer(name, value) if name in external else numpy_helper.from_array(value, name)
            for name, value in self._constants.items()
        ]
        output_types = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "graph", self._inputs, output_types, initializers)
        opsets = [helper.make_opsetid("", _OPSET_VERSION), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return model.SerializeToString(), external

    def read_weight(self, name: str) -> NDArray[np.float32]:
        return self._weights.read_weight(self._weight_aliases.get(name, name))

    def add(self, first: str, second: str) -> str:
        return self.add_node("Add", first, second)

    def apply_gelu(self, hidden: str) -> str:
        return self.add_node("Gelu", hidden)

    def apply_linear(self, hidden: str, name: str, weight: NDArray[np.float32] | None = None) -> str:
        """`weight`, shape (output channels, input channels), replaces the stored one, and may be overwritten."""
        weight = self.read_weight(f"{name}.weight") if weight is None else weight
        if not self._is_quantized:
            return self.add_node("Gemm", hidden, weight, *self._read_bias(name), transB=1)
        weight_scales = np.maximum(weight.max(1), -weight.min(1)).clip(min=_MIN_SCALE) / _INT8_MAX
        weight *= 1 / weight_scales[:, None]
        int8_weight = np.rint(weight, out=weight).astype(np.int8)
        activations, row_scales = self._quantize_rows(hidden)
        operands = activations, int8_weight.T, _ACTIVATION_SCALE, weight_scales, _ACTIVATION_ZERO_POINT
        product = self.add_node("MatMulIntegerToFloat", *operands, domain=_CONTRIB_DOMAIN)
        product = self.add_node("Mul", product, row_scales)
        bias = self._read_bias(name)
        return self.add_node("Add", product, *bias) if bias else product

    def apply_layer_norm(self, hidden: str, name: str, epsilon: float | None = None) -> str:
        parameters = self.read_weight(f"{name}.weight"), self.read_weight(f"{name}.bias")
        return self.add_node("LayerNormalization", hidden, *parameters, epsilon=epsilon or self._layer_norm_epsilon)

    def apply_convolution(
        self, hidden: str, name: str, stride: int, weight: NDArray[np.float32] | None = None, group_count: int = 1
    ) -> str:
        weight = self.read_weight(f"{name}.weight") if weight is None else weight
        channels_first = self.add_node("Unsqueeze", self.add_node("Transpose", hidden), [0])
        attributes = {"strides": [stride], "pads": [weight.shape[2] // 2] * 2, "group": group_count}
        convolved = self.add_node("Conv", channels_first, weight, *self._read_bias(name), **attributes)
        return self.add_node("Transpose", self.add_node("Squeeze", convolved, [0]))

    def truncate_like(self, hidden: str, reference: str) -> str:
        return self.add_node("Slice", hidden, [0], self.add_node("Shape", reference, end=1), [0])

    def drop_positions(self, hidden: str, count: str) -> str:
        return self.add_node("Slice", hidden, count, [_MAX_INDEX], [0])

    def extract_patches(self, hidden: str, kernel_size: int, stride: int) -> str:
        """Concatenate the channels of each `kernel_size` consecutive positions, for a convolution without padding."""
        columns = [
            self.add_node("Slice", hidden, [offset], [offset + 1 - kernel_size or _MAX_INDEX], [0], [stride])
            for offset in range(kernel_size)
        ]
        return self.add_node("Concat", *columns, axis=1)

    def split_heads(self, hidden: str, head_count: int) -> str:
        heads = self.add_node("Transpose", self.add_node("Reshape", hidden, [0, head_count, -1]), perm=[1, 0, 2])
        return self.add_node("Unsqueeze", heads, [0])

    def concatenate_positions(self, first: str, second: str) -> str:
        return self.add_node("Concat", first, second, axis=2)

    def apply_attention(self, queries: str, keys_values: KeysValues, mask: str | None = None) -> str:
        if self._flash_head_count is not None and mask is None:
            # Only with merged heads does the kernel avoid storing all attention weights, 9 MB per head for 30 s.
            inputs = [self.add_node("Unsqueeze", self._merge_heads(heads), [0]) for heads in (queries, *keys_values)]
            attributes = {"num_heads": self._flash_head_count, "domain": _CONTRIB_DOMAIN}
            return self.add_node("Squeeze", self.add_node("MultiHeadAttention", *inputs, **attributes), [0])
        return self._merge_heads(self.add_node("Attention", queries, *keys_values, *([] if mask is None else [mask])))

    def _merge_heads(self, heads: str) -> str:
        positions_first = self.add_node("Transpose", self.add_node("Squeeze", heads, [0]), perm=[1, 0, 2])
        return self.add_node("Flatten", positions_first)

    def _read_bias(self, name: str) -> list[NDArray[np.float32]]:
        return [self.read_weight(f"{name}.bias")] if f"{name}.bias" in self._weights else []

    def _quantize_rows(self, hidden: str) -> tuple[str, str]:
        """With one scale for the whole input, a single loud frame would reduce the precision of all others."""
        if hidden not in self._quantized_values:
            negated_minima = self.add_node("Neg", self.add_node("ReduceMin", hidden, [1]))
            row_scales = self.add_node("Max", self.add_node("ReduceMax", hidden, [1]), negated_minima, _MIN_SCALE)
            normalized = self.add_node("Mul", hidden, self.add_node("Reciprocal", row_scales))
            quantized = self.add_node("QuantizeLinear", normalized, _ACTIVATION_SCALE, _ACTIVATION_ZERO_POINT)
            self._quantized_values[hidden] = quantized, row_scales
        return self._quantized_values[hidden]

    def _add_constant(self, value: Any) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants[name] = np.asarray(value, order="C")
        return name


def _create_external_initializer(name: str, value: NDArray[Any]) -> TensorProto:
    """The session gets the values separately, because a serialized graph is limited to 2 GB."""
    data_type = helper.np_dtype_to_tensor_dtype(value.dtype)
    initializer = TensorProto(name=name, dims=value.shape, data_type=data_type, data_location=TensorProto.EXTERNAL)
    initializer.external_data.add(key="location", value=name)
    return initializer
