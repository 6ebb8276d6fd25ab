"""`Operators` on the layers of a Transformers model."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, scaled_dot_product_attention

from earguard.backends.operators import KeysValues

_MIN_FUSED_ATTENTION_QUERIES = 500


class PytorchOperators:
    """Executes each operator at once, with gradients. Layer names are relative to `model` or to its base model."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second

    def apply_gelu(self, hidden: Tensor) -> Tensor:
        return gelu(hidden)

    def apply_linear(self, hidden: Tensor, name: str) -> Tensor:
        return self._call_layer(hidden, name)

    def apply_layer_norm(self, hidden: Tensor, name: str) -> Tensor:
        return self._call_layer(hidden, name)

    def apply_convolution(self, hidden: Tensor, name: str, stride: int) -> Tensor:
        return self._call_layer(hidden.T[None], name)[0].T

    def truncate_like(self, hidden: Tensor, reference: Tensor) -> Tensor:
        return hidden[: len(reference)].contiguous()

    def drop_positions(self, hidden: Tensor, count: int) -> Tensor:
        return hidden[count:]

    def split_heads(self, hidden: Tensor, head_count: int) -> Tensor:
        return hidden.view(1, len(hidden), head_count, -1).transpose(1, 2).contiguous()

    def concatenate_positions(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.cat([first, second], 2)

    def apply_attention(self, queries: Tensor, keys_values: KeysValues, mask: Tensor | None = None) -> Tensor:
        keys, values = keys_values
        _, _, query_count, head_size = queries.shape
        if values.requires_grad and queries.is_cpu and mask is None and query_count < _MIN_FUSED_ATTENTION_QUERIES:
            # The backward pass of the fused kernel is slow on a CPU.
            context = ((queries * head_size**-0.5) @ keys.mT).softmax(3) @ values
        else:
            context = scaled_dot_product_attention(queries, keys, values, attn_mask=mask)
        hidden: Tensor = context[0].transpose(0, 1).flatten(1)
        return hidden

    def _call_layer(self, hidden: Tensor, name: str) -> Tensor:
        parent = self._model.model if "." in name else self._model
        outputs: Tensor = parent.get_submodule(name)(hidden)
        return outputs
