"""The forward pass of `Wav2Vec2ForCTC` on ONNX Runtime, for the base and the large architecture."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earguard.backends.checkpoint import WeightReader
from earguard.backends.onnx.graph import GraphBuilder
from earguard.backends.operators import add_attention, project_keys_values, project_queries
from earguard.backends.wav2vec2_chunks import Kernel, fold_group_norm, iter_chunk_patches

_CONVOLUTION_LAYERS = "feature_extractor.conv_layers"
_CONVOLUTION_NORM_EPSILON = 1e-5
_POSITION_CONVOLUTION = "encoder.pos_conv_embed.conv"


class OnnxWav2Vec2:
    """Has one session for a chunk of the feature encoder, and one for the Transformer."""

    def __init__(self, weights: WeightReader, config: Mapping[str, Any], *, is_quantized: bool) -> None:
        self._config = config
        self._kernels = [Kernel(*sizes) for sizes in zip(config["conv_kernel"], config["conv_stride"], strict=True)]
        self._has_group_norm = config["feat_extract_norm"] == "group"
        first_layer = f"{_CONVOLUTION_LAYERS}.0"
        self._first_weight = weights.read_weight(f"{first_layer}.conv.weight")[:, 0]
        self._first_bias = np.zeros(len(self._first_weight), np.float32)
        if config["conv_bias"]:
            self._first_bias = weights.read_weight(f"{first_layer}.conv.bias")
        self._first_norm = [weights.read_weight(f"{first_layer}.layer_norm.{name}") for name in ("weight", "bias")]
        is_parametrized = f"{_POSITION_CONVOLUTION}.weight_g" not in weights
        suffixes = {"weight_g": "parametrizations.weight.original0", "weight_v": "parametrizations.weight.original1"}
        aliases = {f"{_POSITION_CONVOLUTION}.{old}": f"{_POSITION_CONVOLUTION}.{new}" for old, new in suffixes.items()}

        def create_graph() -> GraphBuilder:
            return GraphBuilder(
                weights,
                is_quantized=is_quantized,
                flash_head_count=config["num_attention_heads"],
                layer_norm_epsilon=config["layer_norm_eps"],
                weight_aliases=aliases if is_parametrized else None,
            )

        self._feature_session = self._create_feature_session(create_graph())
        self._transformer_session = self._create_transformer_session(create_graph())

    def compute_logits(self, waveform: NDArray[np.float32]) -> NDArray[np.float32]:
        """Map the model's input values, shape (samples,), to logits of shape (frames, vocabulary)."""
        weight, bias = self._first_weight, self._first_bias
        if self._has_group_norm:
            weight, bias = fold_group_norm(waveform.astype(np.float64), self._kernels[0], weight, *self._first_norm)
        parameters = {"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)}
        chunk_features = [
            self._feature_session.run(None, {"patches": patches, **parameters})[0]
            for patches in iter_chunk_patches(waveform, self._kernels)
        ]
        logits: NDArray[np.float32] = self._transformer_session.run(None, {"features": np.concatenate(chunk_features)})[
            0
        ]
        return logits

    def _create_feature_session(self, graph: GraphBuilder) -> Any:
        inputs = graph.add_input("patches", 2), graph.add_input("weight", 2), graph.add_input("bias", 1)
        hidden = graph.add_node("Gemm", *inputs, transB=1)
        for index, kernel in enumerate(self._kernels):
            layer = f"{_CONVOLUTION_LAYERS}.{index}"
            if index > 0:
                weight = graph.read_weight(f"{layer}.conv.weight").swapaxes(1, 2)
                patches = graph.extract_patches(hidden, *kernel)
                hidden = graph.apply_linear(patches, f"{layer}.conv", weight.reshape(len(weight), -1))
            if not self._has_group_norm:
                hidden = graph.apply_layer_norm(hidden, f"{layer}.layer_norm", _CONVOLUTION_NORM_EPSILON)
            hidden = graph.apply_gelu(hidden)
        return graph.create_session([hidden])

    def _create_transformer_session(self, graph: GraphBuilder) -> Any:
        config = self._config
        hidden = graph.apply_layer_norm(graph.add_input("features", 2), "feature_projection.layer_norm")
        hidden = graph.apply_linear(hidden, "feature_projection.projection")
        direction = graph.read_weight(f"{_POSITION_CONVOLUTION}.weight_v")
        norms = np.sqrt(np.square(direction).sum((0, 1), np.float64)).astype(np.float32)
        weight = direction * (graph.read_weight(f"{_POSITION_CONVOLUTION}.weight_g") / norms)
        group_count = config["num_conv_pos_embedding_groups"]
        positions = graph.apply_convolution(hidden, _POSITION_CONVOLUTION, 1, weight, group_count)
        hidden = graph.add(hidden, graph.apply_gelu(graph.truncate_like(positions, hidden)))

        is_pre_norm = config["do_stable_layer_norm"]
        if not is_pre_norm:
            hidden = graph.apply_layer_norm(hidden, "encoder.layer_norm")
        for index in range(config["num_hidden_layers"]):
            layer = f"encoder.layers.{index}"
            for add_branch, norm in ((self._add_attention, "layer_norm"), (_add_feed_forward, "final_layer_norm")):
                if is_pre_norm:
                    hidden = add_branch(graph, hidden, graph.apply_layer_norm(hidden, f"{layer}.{norm}"), layer)
                else:
                    hidden = graph.apply_layer_norm(add_branch(graph, hidden, hidden, layer), f"{layer}.{norm}")
        if is_pre_norm:
            hidden = graph.apply_layer_norm(hidden, "encoder.layer_norm")
        return graph.create_session([graph.apply_linear(hidden, "lm_head")])

    def _add_attention(self, graph: GraphBuilder, hidden: str, branch_input: str, layer: str) -> str:
        name = f"{layer}.attention"
        head_count = self._config["num_attention_heads"]
        queries = project_queries(graph, branch_input, name, head_count)
        keys_values = project_keys_values(graph, branch_input, name, head_count)
        return str(add_attention(graph, hidden, name, queries, keys_values))


def _add_feed_forward(graph: GraphBuilder, hidden: str, branch_input: str, layer: str) -> str:
    activations = graph.apply_gelu(graph.apply_linear(branch_input, f"{layer}.feed_forward.intermediate_dense"))
    return graph.add(hidden, graph.apply_linear(activations, f"{layer}.feed_forward.output_dense"))
