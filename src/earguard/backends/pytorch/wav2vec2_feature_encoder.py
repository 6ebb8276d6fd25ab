"""The convolutional feature encoder of wav2vec 2.0, evaluated in chunks, which saves a third of its run time."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear
from torch.nn.utils import parametrize

from earguard.backends.wav2vec2_chunks import Kernel, fold_group_norm, iter_chunk_patches


def optimize_for_inference(model: Any) -> None:
    """Speed up a frozen CTC model in place. Its output changes only by rounding."""
    for layer in list(model.modules()):
        # Weight normalization would otherwise be recomputed in every forward pass.
        if parametrize.is_parametrized(layer, "weight"):
            parametrize.remove_parametrizations(layer, "weight")
    # Transformers' CTC architectures have no common interface for their feature encoders.
    feature_encoder = getattr(model.base_model, "feature_extractor", None)
    convolution_layers = getattr(feature_encoder, "conv_layers", None)
    has_group_norm = getattr(model.config, "feat_extract_norm", None) == "group"
    if convolution_layers and has_group_norm and model.device.type == "cpu":
        model.base_model.feature_extractor = _ChunkedFeatureEncoder(convolution_layers)
    model.requires_grad_(False)


class _ChunkedFeatureEncoder(nn.Module):
    """A feature encoder whose first layer has group normalization.

    The other convolutions are stored as linear layers, so that they are quantized with the rest of the model.
    """

    def __init__(self, convolution_layers: Any) -> None:
        super().__init__()
        first_layer, *other_layers = convolution_layers
        self.group_norm = first_layer.layer_norm
        self.activation = first_layer.activation
        self.first_weight = first_layer.conv.weight
        self.linear_layers = nn.ModuleList(_convert_to_linear(layer.conv) for layer in other_layers)
        self._kernels = [Kernel(layer.conv.kernel_size[0], layer.conv.stride[0]) for layer in convolution_layers]

    def forward(self, waveforms: Tensor) -> Tensor:
        """Map waveforms of shape (clips, samples) to features of shape (clips, channels, frames)."""
        return torch.stack([self._encode_waveform(waveform) for waveform in waveforms])

    def _encode_waveform(self, waveform: Tensor) -> Tensor:
        parameters = self.first_weight[:, 0], self.group_norm.weight, self.group_norm.bias
        first_kernel, *other_kernels = self._kernels
        weight, bias = fold_group_norm(waveform.double(), first_kernel, *(value.double() for value in parameters))
        chunk_features = []
        for patches in iter_chunk_patches(waveform, self._kernels):
            # bfloat16 would keep only 8 bits of each sample.
            with torch.autocast("cpu", enabled=False):
                hidden = self.activation(linear(patches, weight.float(), bias.float()))
            for layer, kernel in zip(self.linear_layers, other_kernels, strict=True):
                hidden = self.activation(_apply_convolution(hidden, layer, kernel))
            chunk_features.append(hidden)
        return torch.cat(chunk_features).T


def _apply_convolution(inputs: Tensor, layer: nn.Module, kernel: Kernel) -> Tensor:
    """Convolve `inputs` of shape (frames, channels) with a kernel that is stored as a linear layer."""
    if not isinstance(layer, nn.Linear):
        # A quantized layer supports only matrix multiplication, so the patches are materialized (im2col).
        patches = inputs.unfold(0, kernel.size, kernel.stride).transpose(1, 2).flatten(1)
        outputs: Tensor = layer(patches)
        return outputs
    # Both operands are views in channels-last memory format, so nothing is copied.
    weight = layer.weight.unflatten(1, (1, kernel.size, -1)).permute(0, 3, 1, 2)
    image = inputs[None, None].permute(0, 3, 1, 2)
    return conv2d(image, weight, layer.bias, (1, kernel.stride))[0, :, 0].T


def _convert_to_linear(convolution: Any) -> nn.Linear:
    layer = nn.Linear(1, 1, bias=False)
    layer.weight = nn.Parameter(convolution.weight.transpose(1, 2).flatten(1))
    layer.bias = convolution.bias
    return layer
