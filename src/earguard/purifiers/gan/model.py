"""The inference half of a GAN, an encoder with its generators, and its weights file."""

from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from earguard.backends.pytorch.state_keys import register_stored_names
from earguard.errors import ModelError
from earguard.purifiers.gan import GAN_CONFIGS, WEIGHTS_FILENAME
from earguard.purifiers.gan.cepstral_smoothing import apply_cepstral_smoothing
from earguard.purifiers.gan.latent_search import search_latent_offset
from earguard.purifiers.gan.networks import Encoder, Generator
from earguard.purifiers.gan.patches import PATCH_BINS
from earguard.tensor_io import load_tensors, save_tensors

_FILE_KIND = "gan"
_SCHEMA_VERSION = 1
_LATENT_NOISE_STD = 0.05
_RESIDUAL_OUTPUT_GAIN = 0.025
_DIRECT_OUTPUT_GAIN = 0.5


class Gan(nn.Module):
    """An encoder and a chain of generators. All patches have shape (patches, 256, 64).

    Args:
        name: A key of `GAN_CONFIGS`.
        channel_count: The number of hidden channels.
        latent_channel_count: The number of latent values for every 16 time-frequency bins.
        is_residual: Whether a generator outputs a correction to its input patch, instead of the complete patch.
    """

    def __init__(
        self, name: str, channel_count: int = 32, latent_channel_count: int = 8, is_residual: bool = True
    ) -> None:
        super().__init__()
        self.name = name
        self.config = GAN_CONFIGS[name]
        self._channel_count = channel_count
        self._latent_channel_count = latent_channel_count
        self._is_residual = is_residual
        output_gain = _RESIDUAL_OUTPUT_GAIN if is_residual else _DIRECT_OUTPUT_GAIN
        self.encoder = Encoder(channel_count, latent_channel_count)
        self.generators = nn.ModuleList(
            Generator(channel_count, latent_channel_count, self.config.class_count, output_gain)
            for _ in range(self.config.generator_count)
        )
        self.class_centroids = nn.Buffer(torch.zeros(self.config.class_count, PATCH_BINS))
        register_stored_names(self, {"class_centroids": "centres"})

    @classmethod
    def load(cls, weights_directory: Path, name: str) -> Self:
        """Load frozen weights.

        Raises:
            ModelError: The weights file cannot be read, or belongs to a GAN other than `name`.
        """
        weights, metadata = load_tensors(weights_directory / WEIGHTS_FILENAME, _FILE_KIND, _SCHEMA_VERSION)
        if metadata["name"] != name:
            raise ModelError(f"{weights_directory} contains the weights of {metadata['name']}, not of {name}")
        sizes = metadata["sizes"]
        gan = cls(name, sizes["width"], sizes["depth"], sizes.get("corrects", True))
        gan.load_state_dict(weights)
        return gan.requires_grad_(False)

    def save(self, output_directory: Path) -> None:
        """Write the weights in float16."""
        weights = {key: tensor.half() for key, tensor in self.state_dict().items()}
        sizes = {"width": self._channel_count, "depth": self._latent_channel_count, "corrects": self._is_residual}
        metadata = {"name": self.name, "sizes": sizes}
        save_tensors(output_directory / WEIGHTS_FILENAME, weights, _FILE_KIND, _SCHEMA_VERSION, metadata)

    def classify_patches(self, patches: Tensor) -> Tensor:
        """Return the class index of each patch."""
        return find_nearest_centroids(patches, self.class_centroids)

    def encode(self, patches: Tensor, rng: np.random.Generator) -> Tensor:
        """Return the latents, with added Gaussian noise that an attacker cannot predict."""
        latents: Tensor = self.encoder(self._preprocess_patches(patches))
        return _add_latent_noise(latents, torch.from_numpy(rng.standard_normal(latents.shape, np.float32)))

    def forward(self, patches: Tensor, latent_noise: Tensor) -> Tensor:
        """Compute `synthesize` for one class, one residual generator and no search. It is exported to ONNX."""
        latents = _add_latent_noise(self.encoder(patches), latent_noise)
        return _generate_patches(self.generators[0], torch.zeros(1, dtype=torch.long), patches, latents)

    def synthesize(self, patches: Tensor, rng: np.random.Generator, search_step_count: int = 0) -> list[Tensor]:
        """Return the output patches of each generator.

        The first generator reconstructs `patches` (Eq. 4 of the RSD-GAN paper), and a second one reconstructs the
        output of the first (Eq. 5). `search_step_count` gradient steps refine the latents of each.
        """
        class_indices = self.classify_patches(patches)
        search_loss = self.config.search_loss
        outputs = []
        for generator in self.generators:
            latents = self.encode(patches, rng)
            skip_input = self._preprocess_patches(patches)
            if not self._is_residual:
                skip_input = torch.zeros_like(skip_input)
            if search_loss and search_step_count:
                generate_patches = partial(_generate_patches, generator, class_indices, skip_input.detach())
                latents = latents + search_latent_offset(
                    generate_patches, latents.detach(), patches.detach(), search_loss, search_step_count
                )
            patches = _generate_patches(generator, class_indices, skip_input, latents)
            outputs.append(patches)
            search_loss = "squared_error"
        return outputs

    def _preprocess_patches(self, patches: Tensor) -> Tensor:
        return apply_cepstral_smoothing(patches) if self.config.uses_cepstral_smoothing else patches


def find_nearest_centroids(patches: Tensor, centroids: Tensor) -> Tensor:
    """Return the index of the centroid that is nearest to the mean spectrum of each patch."""
    return torch.cdist(patches.detach().mean(2), centroids).argmin(1)


def _add_latent_noise(latents: Tensor, noise: Tensor) -> Tensor:
    return latents + _LATENT_NOISE_STD * noise.to(latents)


def _generate_patches(generator: nn.Module, class_indices: Tensor, skip_input: Tensor, latents: Tensor) -> Tensor:
    patches: Tensor = skip_input + generator(latents, class_indices).float()
    return patches
