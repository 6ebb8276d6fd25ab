"""Refinement of the encoder's latents by gradient descent."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.linalg import svdvals

from earguard.dsp.levels import compute_tensor_rms
from earguard.purifiers.gan import SearchLoss
from earguard.purifiers.gan.patches import PATCH_FRAMES

_STEP_RMS = 0.02
_OFFSET_PENALTY_WEIGHT = 0.1


@torch.enable_grad()
def search_latent_offset(
    generate_patches: Callable[[Tensor], Tensor],
    initial_latents: Tensor,
    target_patches: Tensor,
    search_loss: SearchLoss,
    step_count: int,
) -> Tensor:
    """Return the offset to `initial_latents` that moves the generated patches toward `target_patches`.

    The target is the possibly attacked input, so a large `step_count` reconstructs the attack.
    """
    offset = torch.zeros_like(initial_latents)
    for _ in range(step_count):
        offset.requires_grad_()
        loss = _compute_search_loss(search_loss, generate_patches(initial_latents + offset), target_patches, offset)
        [gradient] = torch.autograd.grad(loss, offset)
        offset = offset.detach() - _STEP_RMS * gradient / (compute_tensor_rms(gradient, (1, 2, 3)) + 1e-20)
    return offset


def compute_chordal_distance(first_matrices: Tensor, second_matrices: Tensor) -> Tensor:
    """Return the distance on the Riemann sphere between corresponding singular values of square matrices.

    Singular values replace the paper's eigenvalues, which are complex and unordered for an asymmetric matrix.
    """
    first_values = svdvals(first_matrices)
    second_values = svdvals(second_matrices)
    differences = (first_values - second_values).abs()
    distances: Tensor = differences / ((1 + first_values.square()) * (1 + second_values.square())).sqrt()
    return distances


def _compute_search_loss(search_loss: SearchLoss, generated: Tensor, target: Tensor, offset: Tensor) -> Tensor:
    if search_loss == "squared_error":
        return (generated - target).square().sum()
    square_blocks = (-1, PATCH_FRAMES)
    distances = compute_chordal_distance(generated.unflatten(1, square_blocks), target.unflatten(1, square_blocks))
    loss = distances.square().sum()
    if search_loss == "regularized_chordal":
        loss = loss + _OFFSET_PENALTY_WEIGHT * offset.square().sum()
    return loss
