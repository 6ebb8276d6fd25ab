"""Whisper's encoder and decoder, in operators that both backends implement.

Transformers always encodes 30 s, although most of the input of a short clip is padding. This encoder can run on the
frames of the clip alone, and attend to the cached keys and values of padding that was encoded earlier.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from earguard.backends.operators import (
    KeysValues,
    Operators,
    add_attention,
    concatenate_keys_values,
    project_keys_values,
    project_queries,
)
from earguard.dsp.arrays import Array

type WhisperConfig = Mapping[str, Any]
"""The content of a checkpoint's config.json."""


@dataclass(frozen=True)
class EncoderState:
    """The keys and values of an encoded clip."""

    self_attention: list[KeysValues]
    """One element for each encoder layer. It may be empty unless the state is used as padding."""
    cross_attention: list[KeysValues]
    """One element for each decoder layer."""

    def select_padding(self, position_count: int) -> EncoderState:
        """Return the positions after the first `position_count`."""
        return EncoderState(
            [keys_values.slice_positions(start=position_count) for keys_values in self.self_attention],
            [keys_values.slice_positions(start=position_count) for keys_values in self.cross_attention],
        )


@dataclass
class DecoderKvCache:
    """The decoder's state for the tokens that it has processed, with one element for each layer."""

    self_attention: list[KeysValues] = field(default_factory=list)
    cross_attention_queries: list[Array] = field(default_factory=list)
    """Only for the tokens of the latest decoder pass."""

    @property
    def token_count(self) -> int:
        return self.self_attention[0].keys.shape[2] if self.self_attention else 0

    def discard_tokens(self, count: int) -> None:
        """Remove the last `count` tokens."""
        end = self.token_count - count
        self.self_attention = [keys_values.slice_positions(end=end) for keys_values in self.self_attention]


class DecoderOutput(NamedTuple):
    logits: Array
    self_attention: list[KeysValues]
    cross_attention_queries: list[Array]


class WhisperBackend(Protocol):
    """The forward passes of one checkpoint at one precision. It loads its weights on first use."""

    def load_weights(self) -> None:
        """Load the weights now."""
        ...

    def encode(
        self, features: NDArray[np.float32], padding_state: EncoderState | None = None, *, is_padding: bool = False
    ) -> EncoderState:
        """Encode one clip.

        Args:
            features: The log-mel spectrogram, shape (bands, frames). It may be shorter than 30 s.
            padding_state: Supplies the positions after the end of `features`. Without it, they are omitted.
            is_padding: Whether the result will be passed as `padding_state`.
        """
        ...

    def with_encoder_weights(self, weights: Mapping[str, NDArray[np.float32]]) -> WhisperBackend:
        """Return a backend that shares this decoder. The keys of `weights` are relative to the encoder."""
        ...

    def decode(
        self, state: EncoderState, token_ids: list[int], kv_cache: DecoderKvCache, output_count: int
    ) -> NDArray[np.float32]:
        """Return the next-token logits after the last `output_count` of `token_ids`, and extend `kv_cache`."""
        ...


def count_positions(config: WhisperConfig, frame_count: int) -> int:
    """Return the encoder positions for a spectrogram of `frame_count` frames."""
    position_count = (frame_count + 1) // 2
    # The last position of a short input is distorted by the zero padding of the convolutions.
    return position_count - 1 if position_count < config["max_source_positions"] else position_count


def create_causal_mask(cached_count: int, new_count: int) -> NDArray[np.bool_]:
    return np.tri(new_count, cached_count + new_count, cached_count, bool)


def apply_encoder(
    operators: Operators, config: WhisperConfig, features: Array, positions: Array, padding: EncoderState | None
) -> EncoderState:
    """Encode one clip.

    Args:
        operators: The backend.
        config: The model's sizes.
        features: Shape (frames, bands).
        positions: The first `count_positions` position embeddings.
        padding: The positions after those. Without it, they are omitted.
    """
    hidden = operators.apply_gelu(operators.apply_convolution(features, "encoder.conv1", 1))
    hidden = operators.apply_gelu(operators.apply_convolution(hidden, "encoder.conv2", 2))
    hidden = operators.add(operators.truncate_like(hidden, positions), positions)

    state = EncoderState([], [])
    head_count = config["encoder_attention_heads"]
    for index in range(config["encoder_layers"]):
        layer = f"encoder.layers.{index}"
        normalized = operators.apply_layer_norm(hidden, f"{layer}.self_attn_layer_norm")
        keys_values = project_keys_values(operators, normalized, f"{layer}.self_attn", head_count)
        if padding is not None:
            keys_values = concatenate_keys_values(operators, keys_values, padding.self_attention[index])
        state.self_attention.append(keys_values)
        queries = project_queries(operators, normalized, f"{layer}.self_attn", head_count)
        hidden = add_attention(operators, hidden, f"{layer}.self_attn", queries, keys_values)
        hidden = _add_feed_forward(operators, hidden, layer)
    hidden = operators.apply_layer_norm(hidden, "encoder.layer_norm")

    for index in range(config["decoder_layers"]):
        name = f"decoder.layers.{index}.encoder_attn"
        keys_values = project_keys_values(operators, hidden, name, config["decoder_attention_heads"])
        if padding is not None:
            keys_values = concatenate_keys_values(operators, keys_values, padding.cross_attention[index])
        state.cross_attention.append(keys_values)
    return state


def apply_decoder(
    operators: Operators,
    config: WhisperConfig,
    embeddings: Array,
    cross_attention: Sequence[KeysValues],
    cached_self_attention: Sequence[KeysValues],
    causal_mask: Array,
    skipped_output_count: Array,
) -> DecoderOutput:
    """Run the decoder on the tokens that follow the cached ones.

    Args:
        operators: The backend.
        config: The model's sizes.
        embeddings: The sum of the token and position embeddings, shape (tokens, channels).
        cross_attention: From `apply_encoder`.
        cached_self_attention: From the previous pass, or empty.
        causal_mask: From `create_causal_mask`.
        skipped_output_count: The number of initial tokens for which no logits are computed.
    """
    hidden = embeddings
    self_attention = []
    cross_attention_queries = []
    head_count = config["decoder_attention_heads"]
    for index in range(config["decoder_layers"]):
        layer = f"decoder.layers.{index}"
        normalized = operators.apply_layer_norm(hidden, f"{layer}.self_attn_layer_norm")
        keys_values = project_keys_values(operators, normalized, f"{layer}.self_attn", head_count)
        if cached_self_attention:
            keys_values = concatenate_keys_values(operators, cached_self_attention[index], keys_values)
        self_attention.append(keys_values)
        queries = project_queries(operators, normalized, f"{layer}.self_attn", head_count)
        hidden = add_attention(operators, hidden, f"{layer}.self_attn", queries, keys_values, causal_mask)

        normalized = operators.apply_layer_norm(hidden, f"{layer}.encoder_attn_layer_norm")
        queries = project_queries(operators, normalized, f"{layer}.encoder_attn", head_count)
        cross_attention_queries.append(queries)
        hidden = add_attention(operators, hidden, f"{layer}.encoder_attn", queries, cross_attention[index])
        hidden = _add_feed_forward(operators, hidden, layer)
    hidden = operators.apply_layer_norm(operators.drop_positions(hidden, skipped_output_count), "decoder.layer_norm")
    return DecoderOutput(operators.apply_linear(hidden, "proj_out"), self_attention, cross_attention_queries)


def _add_feed_forward(operators: Operators, hidden: Array, layer: str) -> Array:
    normalized = operators.apply_layer_norm(hidden, f"{layer}.final_layer_norm")
    activations = operators.apply_gelu(operators.apply_linear(normalized, f"{layer}.fc1"))
    return operators.add(hidden, operators.apply_linear(activations, f"{layer}.fc2"))
