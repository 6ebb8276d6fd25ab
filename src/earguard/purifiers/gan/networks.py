"""The encoder and generator networks, and the layers that they share with the critic.

The order in which layers are created determines the seeded initial weights and the optimizer state in checkpoints.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad, pixel_shuffle, pixel_unshuffle, scaled_dot_product_attention
from torch.nn.utils.parametrizations import weight_norm

from earguard.backends.pytorch.state_keys import register_stored_names
from earguard.purifiers.gan.patches import PATCH_BINS

DOWNSAMPLING_FACTOR = 4
"""The number of bins, and of frames, that one position of the latent grid represents."""

_GRID_ROW_COUNT = PATCH_BINS // DOWNSAMPLING_FACTOR
_RESIDUAL_KERNEL_SIZE = 4
_KEY_POOLING_SIZE = 4
_MAX_LATENT_MAGNITUDE = 3
_STORED_NAMES = {"input_projection": "first", "frequency_embedding": "rows", "layers": "rest"}


def create_convolution(
    in_channels: int, out_channels: int, kernel_size: int = 1, *, gain: float = 1.0, uses_weight_norm: bool = True
) -> nn.Module:
    """Return an unpadded 2-D convolution with a zero bias and orthogonal weights that are scaled by `gain`."""
    layer = nn.Conv2d(in_channels, out_channels, kernel_size)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.get_parameter("bias"))
    return weight_norm(layer) if uses_weight_norm else layer


class ResidualBlock(nn.Module):
    """Two 4 x 4 convolutions with a tanh between them, and a skip connection."""

    def __init__(self, channel_count: int, *, uses_weight_norm: bool = True) -> None:
        super().__init__()
        self.input_convolution = create_convolution(
            channel_count, channel_count, _RESIDUAL_KERNEL_SIZE, uses_weight_norm=uses_weight_norm
        )
        self.output_convolution = create_convolution(
            channel_count, channel_count, _RESIDUAL_KERNEL_SIZE, gain=0.1, uses_weight_norm=uses_weight_norm
        )
        register_stored_names(self, {"input_convolution": "first", "output_convolution": "second"})

    def forward(self, hidden: Tensor) -> Tensor:
        # An even kernel needs asymmetric padding. The two paddings are mirrored so that their shifts cancel.
        activations = self.input_convolution(pad(hidden, (1, 2, 1, 2))).tanh()
        residual: Tensor = self.output_convolution(pad(activations, (2, 1, 2, 1)))
        return hidden + residual


class _NonLocalBlock(nn.Module):
    """Self-attention over the grid (Wang et al., 2018), with pooled keys and values."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        attention_channel_count = channel_count // 4
        self.queries = create_convolution(channel_count, attention_channel_count)
        self.keys = create_convolution(channel_count, attention_channel_count)
        self.values = create_convolution(channel_count, attention_channel_count)
        self.output = create_convolution(attention_channel_count, channel_count, gain=0.01)

    def forward(self, hidden: Tensor) -> Tensor:
        pooled = avg_pool2d(hidden, _KEY_POOLING_SIZE)
        grids = (self.queries(hidden), self.keys(pooled), self.values(pooled))
        queries, keys, values = (grid.flatten(2).mT[:, None].contiguous() for grid in grids)
        attended = scaled_dot_product_attention(queries, keys, values)
        residual: Tensor = self.output(attended[:, 0].mT.unflatten(2, hidden.shape[2:]))
        return hidden + residual


class Encoder(nn.Module):
    """Maps patches of shape (patches, 256, 64) to latent grids of shape (patches, latent channels, 64, 16)."""

    def __init__(self, channel_count: int, latent_channel_count: int) -> None:
        super().__init__()
        self.input_projection = create_convolution(DOWNSAMPLING_FACTOR**2, channel_count)
        self.frequency_embedding = nn.Parameter(torch.zeros(channel_count, _GRID_ROW_COUNT, 1))
        self.layers = nn.Sequential(
            ResidualBlock(channel_count),
            ResidualBlock(channel_count),
            create_convolution(channel_count, latent_channel_count, gain=0.5),
        )
        register_stored_names(self, _STORED_NAMES)

    def forward(self, patches: Tensor) -> Tensor:
        grids = _to_channels_last(pixel_unshuffle(patches[:, None], DOWNSAMPLING_FACTOR))
        latents: Tensor = self.layers(self.input_projection(grids) + self.frequency_embedding)
        return _MAX_LATENT_MAGNITUDE * latents.tanh()


class Generator(nn.Module):
    """Maps latent grids and class indices to patches, by four residual blocks and two non-local blocks."""

    def __init__(self, channel_count: int, latent_channel_count: int, class_count: int, output_gain: float) -> None:
        super().__init__()
        self.input_projection = create_convolution(latent_channel_count, channel_count, gain=0.7)
        self.frequency_embedding = nn.Parameter(torch.zeros(class_count, channel_count, _GRID_ROW_COUNT, 1))
        self.layers = nn.Sequential(
            *(ResidualBlock(channel_count) for _ in range(4)),
            _NonLocalBlock(channel_count),
            _NonLocalBlock(channel_count),
            create_convolution(channel_count, DOWNSAMPLING_FACTOR**2, gain=output_gain),
        )
        register_stored_names(self, _STORED_NAMES)

    def forward(self, latents: Tensor, class_indices: Tensor) -> Tensor:
        hidden = _to_channels_last(self.input_projection(latents) + self.frequency_embedding[class_indices])
        return pixel_shuffle(self.layers(hidden), DOWNSAMPLING_FACTOR)[:, 0].tanh()


def _to_channels_last(hidden: Tensor) -> Tensor:
    return hidden.contiguous(memory_format=torch.channels_last)
