"""Batched forward passes through the weights of Transformers' Whisper modules.

Transformers' encoder rejects every input but 30 s, and its decoder recomputes the cross-attention keys and values for
each text. These functions accept any duration and share that projection.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class KeyValues(NamedTuple):
    """The keys and values of one attention layer, each of shape (clips, heads, positions, head size)."""

    keys: Tensor
    values: Tensor


def run_encoder(encoder: Any, features: Tensor) -> Tensor:
    """Return the encoder states, shape (clips, frames / 2, width), for features of shape (clips, bands, frames)."""
    hidden = functional.gelu(encoder.conv1(features.to(encoder.conv1.weight.dtype)))
    hidden = functional.gelu(encoder.conv2(hidden)).transpose(1, 2).contiguous()
    hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
    for layer in encoder.layers:
        normalized = layer.self_attn_layer_norm(hidden)
        hidden = hidden + _apply_attention(layer.self_attn, normalized, _project(layer.self_attn, normalized))
        hidden = hidden + _apply_feed_forward(layer, hidden)
    states: Tensor = encoder.layer_norm(hidden)
    return states


def project_encoder_states(decoder: Any, encoder_states: Tensor) -> list[KeyValues]:
    """Return the cross-attention keys and values of each decoder layer."""
    return [_project(layer.encoder_attn, encoder_states) for layer in decoder.layers]


def run_decoder(
    decoder: Any, cross_attention: list[KeyValues], tokens: Tensor, cache: dict[int, KeyValues] | None = None
) -> Tensor:
    """Return the final decoder states, shape (clips, tokens, width).

    Args:
        decoder: A Whisper decoder.
        cross_attention: The result of `project_encoder_states`.
        tokens: Shape (clips, tokens). If `cache` is not empty, it is the one token that follows the cached ones.
        cache: The self-attention keys and values by layer index, which are updated in place.
    """
    offset = cache[0].keys.shape[2] if cache else 0
    hidden = decoder.embed_tokens(tokens) + decoder.embed_positions.weight[offset : offset + tokens.shape[1]]
    for index, layer in enumerate(decoder.layers):
        normalized = layer.self_attn_layer_norm(hidden)
        key_values = _project(layer.self_attn, normalized)
        if cache is not None:
            if offset:
                keys = torch.cat([cache[index].keys, key_values.keys], 2)
                values = torch.cat([cache[index].values, key_values.values], 2)
                key_values = KeyValues(keys, values)
            cache[index] = key_values
        hidden = hidden + _apply_attention(layer.self_attn, normalized, key_values, is_causal=offset == 0)
        normalized = layer.encoder_attn_layer_norm(hidden)
        hidden = hidden + _apply_attention(layer.encoder_attn, normalized, cross_attention[index])
        hidden = hidden + _apply_feed_forward(layer, hidden)
    states: Tensor = decoder.layer_norm(hidden)
    return states


def _split_heads(attention: Any, hidden: Tensor) -> Tensor:
    heads: Tensor = hidden.unflatten(2, (attention.num_heads, -1))
    return heads.transpose(1, 2)


def _project(attention: Any, hidden: Tensor) -> KeyValues:
    keys = _split_heads(attention, attention.k_proj(hidden))
    values = _split_heads(attention, attention.v_proj(hidden))
    return KeyValues(keys, values)


def _apply_attention(attention: Any, hidden: Tensor, key_values: KeyValues, *, is_causal: bool = False) -> Tensor:
    queries = _split_heads(attention, attention.q_proj(hidden))
    heads = functional.scaled_dot_product_attention(queries, key_values.keys, key_values.values, is_causal=is_causal)
    output: Tensor = attention.out_proj(heads.transpose(1, 2).flatten(2))
    return output


def _apply_feed_forward(layer: Any, hidden: Tensor) -> Tensor:
    output: Tensor = layer.fc2(functional.gelu(layer.fc1(layer.final_layer_norm(hidden))))
    return output
