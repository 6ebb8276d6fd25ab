"""The operators in which a Transformer is defined once for both backends."""

from typing import NamedTuple, Protocol

from earguard.dsp.arrays import Array


class KeysValues(NamedTuple):
    """The keys and values of one attention layer, each of shape (1, heads, positions, head size)."""

    keys: Array
    values: Array

    def slice_positions(self, start: int | None = None, end: int | None = None) -> KeysValues:
        return KeysValues(self.keys[:, :, start:end], self.values[:, :, start:end])


class Operators(Protocol):
    """PyTorch executes each operator at once. ONNX appends it to a graph, and its values are the names of outputs.

    Hidden states have shape (positions, channels). `name` is the path of a layer in the checkpoint.
    """

    def add(self, first: Array, second: Array) -> Array: ...

    def apply_gelu(self, hidden: Array) -> Array: ...

    def apply_linear(self, hidden: Array, name: str) -> Array: ...

    def apply_layer_norm(self, hidden: Array, name: str) -> Array: ...

    def apply_convolution(self, hidden: Array, name: str, stride: int) -> Array:
        """Convolve along the positions, with zero padding of half the kernel size."""
        ...

    def truncate_like(self, hidden: Array, reference: Array) -> Array:
        """Keep as many positions as `reference` has."""
        ...

    def drop_positions(self, hidden: Array, count: Array) -> Array:
        """Remove the first `count` positions."""
        ...

    def split_heads(self, hidden: Array, head_count: int) -> Array:
        """Return shape (1, heads, positions, head size)."""
        ...

    def concatenate_positions(self, first: Array, second: Array) -> Array:
        """Join two results of `split_heads`."""
        ...

    def apply_attention(self, queries: Array, keys_values: KeysValues, mask: Array | None = None) -> Array:
        """Return the hidden states of scaled dot-product attention. `mask` is True where a query may attend."""
        ...


def project_queries(operators: Operators, hidden: Array, name: str, head_count: int) -> Array:
    return operators.split_heads(operators.apply_linear(hidden, f"{name}.q_proj"), head_count)


def project_keys_values(operators: Operators, hidden: Array, name: str, head_count: int) -> KeysValues:
    keys = operators.split_heads(operators.apply_linear(hidden, f"{name}.k_proj"), head_count)
    values = operators.split_heads(operators.apply_linear(hidden, f"{name}.v_proj"), head_count)
    return KeysValues(keys, values)


def concatenate_keys_values(operators: Operators, first: KeysValues, second: KeysValues) -> KeysValues:
    return KeysValues(*map(operators.concatenate_positions, first, second, strict=True))


def add_attention(
    operators: Operators, hidden: Array, name: str, queries: Array, keys_values: KeysValues, mask: Array | None = None
) -> Array:
    """Add the projected output of the attention layer `name` to `hidden`."""
    context = operators.apply_attention(queries, keys_values, mask)
    return operators.add(hidden, operators.apply_linear(context, f"{name}.out_proj"))
