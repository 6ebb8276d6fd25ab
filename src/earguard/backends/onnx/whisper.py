"""Whisper's forward passes on ONNX Runtime."""

import copy
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import batched, chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earguard.backends.checkpoint import WeightReader
from earguard.backends.onnx.graph import GraphBuilder
from earguard.backends.operators import KeysValues
from earguard.backends.whisper_network import (
    DecoderKvCache,
    EncoderState,
    WhisperConfig,
    apply_decoder,
    apply_encoder,
    count_positions,
    create_causal_mask,
)
from earguard.lazy import Lazy


class _Network(NamedTuple):
    session: Any
    input_names: list[str]
    position_embeddings: NDArray[np.float32]

    def run_session(self, inputs: Iterable[NDArray[Any]]) -> list[NDArray[np.float32]]:
        return list(self.session.run(None, dict(zip(self.input_names, inputs, strict=True))))


class OnnxWhisper:
    """Implements `WhisperBackend`. Only the int8 encoder supports cached padding."""

    def __init__(self, weights: WeightReader, config: WhisperConfig, *, is_quantized: bool) -> None:
        self._weights = weights
        self._config = config
        self._is_quantized = is_quantized
        self._supports_padding = is_quantized
        self._encoder = Lazy(partial(_load_encoder, weights, config, is_quantized, self._supports_padding))
        self._decoder = Lazy(partial(_load_decoder, weights, config, is_quantized))

    def load_weights(self) -> None:
        self._decoder.get_value()
        self._encoder.get_value()

    def encode(
        self, features: NDArray[np.float32], padding_state: EncoderState | None = None, *, is_padding: bool = False
    ) -> EncoderState:
        assert self._supports_padding or (padding_state is None and not is_padding)
        encoder = self._encoder.get_value()
        position_count = count_positions(self._config, features.shape[1])
        inputs = [features.T, encoder.position_embeddings[:position_count]]
        if padding_state is not None:
            padding = padding_state.select_padding(position_count)
            inputs += chain(*padding.cross_attention, *padding.self_attention)
        elif self._supports_padding:
            inputs += chain(*self._create_empty_cache("decoder"), *self._create_empty_cache("encoder"))
        outputs = _pair_keys_values(encoder.run_session(inputs))
        layer_count = self._config["decoder_layers"]
        return EncoderState(outputs[layer_count:] if is_padding else [], outputs[:layer_count])

    def with_encoder_weights(self, weights: Mapping[str, NDArray[np.float32]]) -> OnnxWhisper:
        backend = copy.copy(self)
        reader = self._weights.with_overrides({f"encoder.{name}": weight for name, weight in weights.items()})
        backend._supports_padding = False
        # It is loaded at once, so that `weights` can be freed.
        encoder = _load_encoder(reader, self._config, self._is_quantized, supports_padding=False)
        backend._encoder = Lazy(lambda: encoder)
        return backend

    def decode(
        self, state: EncoderState, token_ids: list[int], kv_cache: DecoderKvCache, output_count: int
    ) -> NDArray[np.float32]:
        decoder = self._decoder.get_value()
        start = kv_cache.token_count
        token_embeddings = self._weights.read_rows("decoder.embed_tokens.weight", token_ids)
        logits, *outputs = decoder.run_session(
            [
                token_embeddings + decoder.position_embeddings[start : start + len(token_ids)],
                *chain(*state.cross_attention, *(kv_cache.self_attention or self._create_empty_cache("decoder"))),
                create_causal_mask(start, len(token_ids)),
                np.array([len(token_ids) - output_count], np.int64),
            ]
        )
        layer_count = self._config["decoder_layers"]
        kv_cache.cross_attention_queries = outputs[:layer_count]
        kv_cache.self_attention = _pair_keys_values(outputs[layer_count:])
        return logits

    def _create_empty_cache(self, network_name: str) -> list[KeysValues]:
        head_count = self._config[f"{network_name}_attention_heads"]
        empty = np.zeros((1, head_count, 0, self._config["d_model"] // head_count), np.float32)
        return [KeysValues(empty, empty)] * int(self._config[f"{network_name}_layers"])


def _load_encoder(weights: WeightReader, config: WhisperConfig, is_quantized: bool, supports_padding: bool) -> _Network:
    graph = GraphBuilder(weights, is_quantized=is_quantized, flash_head_count=config["encoder_attention_heads"])
    features = graph.add_input("features", 2)
    positions = graph.add_input("positions", 2)
    padding = None
    if supports_padding:
        cross_attention = _add_cache_inputs(graph, "cross_attention", config["decoder_layers"])
        padding = EncoderState(_add_cache_inputs(graph, "self_attention", config["encoder_layers"]), cross_attention)
    state = apply_encoder(graph, config, features, positions, padding)
    outputs = chain(*state.cross_attention, *(state.self_attention if supports_padding else []))
    return _create_network(graph, outputs, "encoder")


def _load_decoder(weights: WeightReader, config: WhisperConfig, is_quantized: bool) -> _Network:
    is_tied = config.get("tie_word_embeddings", True)
    aliases = {"proj_out.weight": "decoder.embed_tokens.weight"} if is_tied else {}
    graph = GraphBuilder(weights, is_quantized=is_quantized, weight_aliases=aliases)
    output = apply_decoder(
        graph,
        config,
        graph.add_input("embeddings", 2),
        _add_cache_inputs(graph, "cross_attention", config["decoder_layers"]),
        _add_cache_inputs(graph, "self_attention", config["decoder_layers"]),
        graph.add_input("causal_mask", 2, bool),
        graph.add_input("skipped_output_count", 1, np.int64),
    )
    outputs = chain([output.logits], output.cross_attention_queries, *output.self_attention)
    return _create_network(graph, outputs, "decoder")


def _create_network(graph: GraphBuilder, outputs: Iterable[str], network_name: str) -> _Network:
    session = graph.create_session(list(outputs))
    input_names = [graph_input.name for graph_input in session.get_inputs()]
    return _Network(session, input_names, graph.read_weight(f"{network_name}.embed_positions.weight"))


def _add_cache_inputs(graph: GraphBuilder, name: str, layer_count: int) -> list[KeysValues]:
    return _pair_keys_values(graph.add_input(f"{name}_{index}", 4) for index in range(2 * layer_count))


def _pair_keys_values(values: Iterable[Any]) -> list[KeysValues]:
    return [KeysValues(*pair) for pair in batched(values, 2, strict=True)]
