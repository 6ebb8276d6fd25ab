"""The critics, their losses, and the adversarial loss of the generator."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import pixel_unshuffle, softplus

from earguard.audio import Audio
from earguard.backends.pytorch.state_keys import register_stored_names
from earguard.purifiers.gan import GanConfig
from earguard.purifiers.gan.networks import DOWNSAMPLING_FACTOR, ResidualBlock, create_convolution
from earguard.purifiers.gan.patches import PATCH_BINS
from earguard.training.gan.losses import (
    compute_eigenvalue_penalty,
    compute_sobolev_norm,
    compute_sobolev_objective,
    sample_theta,
    update_multiplier,
)
from earguard.training.loop import Metrics

_CROP_BINS = 64
_CHANNEL_COUNT = 16
_LEAKY_RELU_SLOPE = 0.2
_LAGRANGIAN_RHO = 0.05
_REGULARIZER_ETA = 1.0
_REGULARIZER_WEIGHT = 0.1


class Critic(nn.Module):
    """A network from crops of shape (crops, 64, 64) to score maps of shape (crops, 16, 16).

    The score of a crop is the mean of its map.
    """

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.input_projection = create_convolution(DOWNSAMPLING_FACTOR**2, _CHANNEL_COUNT, uses_weight_norm=False)
        self.class_embedding = nn.Parameter(torch.zeros(class_count, _CHANNEL_COUNT, 1, 1))
        self.layers = nn.Sequential(
            ResidualBlock(_CHANNEL_COUNT, uses_weight_norm=False),
            ResidualBlock(_CHANNEL_COUNT, uses_weight_norm=False),
            nn.Conv2d(_CHANNEL_COUNT, _CHANNEL_COUNT, 3, padding=1),
            nn.LeakyReLU(_LEAKY_RELU_SLOPE),
            nn.Conv2d(_CHANNEL_COUNT, _CHANNEL_COUNT, 3, padding=1),
            nn.LeakyReLU(_LEAKY_RELU_SLOPE),
            nn.Conv2d(_CHANNEL_COUNT, 1, 1),
        )
        register_stored_names(self, {"input_projection": "first", "class_embedding": "classes", "layers": "rest"})

    def forward(self, crops: Tensor, class_indices: Tensor) -> Tensor:
        hidden = self.input_projection(pixel_unshuffle(crops[:, None], DOWNSAMPLING_FACTOR))
        score_maps: Tensor = self.layers(hidden + self.class_embedding[class_indices])
        return score_maps[:, 0]


class CriticEnsemble(nn.Module):
    """The critics of one GAN. Each scores one square crop of each patch, at a random frequency offset.

    Attributes:
        multipliers: The Lagrange multiplier of each Sobolev critic.
        backward_passes: The total number of backward passes through any critic.
    """

    def __init__(self, config: GanConfig, impulse_responses: Sequence[Audio]) -> None:
        super().__init__()
        self._config = config
        self._impulse_responses = impulse_responses
        self.networks = nn.ModuleList(Critic(config.class_count) for _ in range(config.critic_count))
        self.multipliers = nn.Buffer(torch.zeros(config.critic_count))
        self.backward_passes = nn.Buffer(torch.tensor(0))

    def compute_critic_loss(
        self, real_patches: Tensor, generated_patches: Tensor, class_indices: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Metrics]:
        """Return the sum of the critics' losses and the last critic's metrics, and update the Lagrange multipliers."""
        losses = []
        metrics = {}
        for critic_index in range(len(self.networks)):
            offsets = _sample_crop_offsets(len(real_patches), rng)
            crops = torch.cat(
                [_crop_patches(real_patches, offsets), _crop_patches(generated_patches.detach(), offsets)]
            )
            crops.requires_grad_(self._config.uses_sobolev_ipm)
            score_maps = self._run_critic(critic_index, crops, class_indices.repeat(2))
            real_scores, generated_scores = score_maps.mean((1, 2)).chunk(2)
            ipm = real_scores.mean() - generated_scores.mean()
            metrics["critic's gap"] = ipm.item()
            if not self._config.uses_sobolev_ipm:
                losses.append(softplus(-real_scores).mean() + softplus(generated_scores).mean())
                continue

            [gradients] = torch.autograd.grad(real_scores.sum() + generated_scores.sum(), crops, create_graph=True)
            norm = compute_sobolev_norm(gradients)
            multiplier = self.multipliers[critic_index].clone()
            losses.append(-compute_sobolev_objective(ipm, norm, multiplier, _LAGRANGIAN_RHO))
            self.multipliers[critic_index] = update_multiplier(multiplier, norm, _LAGRANGIAN_RHO)
            metrics["Sobolev norm"] = norm.item()
            if self._config.uses_regularizer:
                penalty = self._compute_regularizer(score_maps, gradients, rng)
                losses.append(_REGULARIZER_WEIGHT * penalty)
                metrics["eigenvalue excess"] = penalty.item()
        return torch.stack(losses).sum(), metrics

    def compute_generator_loss(
        self, generated_patches: Tensor, class_indices: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """Return the adversarial loss of the generator, averaged over the critics."""
        critic_scores = []
        for critic_index in range(len(self.networks)):
            crops = _crop_patches(generated_patches, _sample_crop_offsets(len(generated_patches), rng))
            critic_scores.append(self._run_critic(critic_index, crops, class_indices).mean((1, 2)))
        scores = torch.stack(critic_scores)
        losses = -scores if self._config.uses_sobolev_ipm else softplus(-scores)
        return losses.mean()

    def _compute_regularizer(self, score_maps: Tensor, gradients: Tensor, rng: np.random.Generator) -> Tensor:
        impulse_response = self._impulse_responses[int(rng.integers(len(self._impulse_responses)))]
        theta = sample_theta(impulse_response, score_maps.shape[1], rng)
        return compute_eigenvalue_penalty(score_maps, gradients, theta.to(score_maps), _REGULARIZER_ETA)

    def _run_critic(self, critic_index: int, crops: Tensor, class_indices: Tensor) -> Tensor:
        score_maps: Tensor = self.networks[critic_index](crops, class_indices)
        score_maps.register_hook(self._count_backward_pass)
        return score_maps

    def _count_backward_pass(self, gradient: Tensor) -> None:
        self.backward_passes.add_(1)


def _sample_crop_offsets(patch_count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    return rng.integers(PATCH_BINS - _CROP_BINS + 1, size=patch_count)


def _crop_patches(patches: Tensor, offsets: NDArray[np.int64]) -> Tensor:
    return torch.stack([patch[offset : offset + _CROP_BINS] for patch, offset in zip(patches, offsets, strict=True)])
