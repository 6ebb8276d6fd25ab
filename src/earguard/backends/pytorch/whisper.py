"""Whisper's forward passes on the weights of a Transformers model."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.models.whisper.modeling_whisper import WhisperEncoder, WhisperForConditionalGeneration

from earguard.backends.checkpoint import Checkpoint
from earguard.backends.pytorch.loading import load_model
from earguard.backends.pytorch.onednn_linear import enable_onednn_linear
from earguard.backends.pytorch.operators import PytorchOperators
from earguard.backends.pytorch.quantization import create_int8_model
from earguard.backends.whisper_network import (
    DecoderKvCache,
    EncoderState,
    apply_decoder,
    apply_encoder,
    count_positions,
    create_causal_mask,
)
from earguard.dsp.arrays import convert_like, to_numpy
from earguard.lazy import Lazy


class PytorchWhisper:
    """Implements `WhisperBackend` for a `WhisperForConditionalGeneration`."""

    def __init__(self, model: Lazy[Any]) -> None:
        self._model = model

    def load_weights(self) -> None:
        self._model.get_value()

    @torch.inference_mode()
    def encode(
        self, features: NDArray[np.float32], padding_state: EncoderState | None = None, *, is_padding: bool = False
    ) -> EncoderState:
        model = self._model.get_value()
        state = run_encoder(model, torch.tensor(features, device=model.device), padding_state)
        return state if is_padding else EncoderState([], state.cross_attention)

    def with_encoder_weights(self, weights: Mapping[str, NDArray[np.float32]]) -> PytorchWhisper:
        model = _replace_encoder(self._model.get_value(), weights)
        return PytorchWhisper(Lazy(lambda: model))

    @torch.inference_mode()
    def decode(
        self, state: EncoderState, token_ids: list[int], kv_cache: DecoderKvCache, output_count: int
    ) -> NDArray[np.float32]:
        return to_numpy(run_decoder(self._model.get_value(), state, token_ids, kv_cache, output_count))


def load_whisper_model(checkpoint: Checkpoint, device: str) -> Any:
    model = load_model(WhisperForConditionalGeneration, checkpoint, device)
    enable_onednn_linear(model)
    return model


def run_encoder(model: Any, features: Tensor, padding_state: EncoderState | None = None) -> EncoderState:
    """Compute `WhisperBackend.encode` with gradients."""
    config = vars(model.config)
    position_count = count_positions(config, features.shape[1])
    positions = model.model.encoder.embed_positions.weight[:position_count]
    padding = None if padding_state is None else padding_state.select_padding(position_count)
    return apply_encoder(PytorchOperators(model), config, features.T, positions, padding)


def run_decoder(
    model: Any, state: EncoderState, token_ids: list[int], kv_cache: DecoderKvCache, output_count: int
) -> Tensor:
    """Compute `WhisperBackend.decode` with gradients."""
    decoder = model.model.decoder
    start = kv_cache.token_count
    embeddings = decoder.embed_tokens.weight[token_ids] + decoder.embed_positions.weight[start : start + len(token_ids)]
    output = apply_decoder(
        PytorchOperators(model),
        vars(model.config),
        embeddings,
        state.cross_attention,
        kv_cache.self_attention,
        convert_like(create_causal_mask(start, len(token_ids)), embeddings),
        len(token_ids) - output_count,
    )
    kv_cache.self_attention = output.self_attention
    kv_cache.cross_attention_queries = output.cross_attention_queries
    logits: Tensor = output.logits
    return logits


@torch.inference_mode(False)
def _replace_encoder(model: Any, weights: Mapping[str, NDArray[np.float32]]) -> nn.Module:
    """Return a copy of `model` whose encoder has `weights` in int8, and the same position embeddings."""
    with torch.device("meta"):
        encoder = WhisperEncoder(model.config)
    state = {name: torch.tensor(weight, device=model.device) for name, weight in weights.items()}
    state["embed_positions.weight"] = model.model.encoder.embed_positions.weight
    encoder.requires_grad_(False).load_state_dict(state, assign=True)
    return _replace_child(model, "model", _replace_child(model.model, "encoder", create_int8_model(encoder)))


def _replace_child(module: nn.Module, name: str, child: nn.Module) -> nn.Module:
    module = copy.copy(module)
    module._modules = {**module._modules, name: child}
    return module
