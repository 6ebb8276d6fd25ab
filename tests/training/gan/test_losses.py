import numpy as np
import pytest
import torch

from earguard.training.gan.losses import (
    compute_eigenvalue_penalty,
    compute_sobolev_norm,
    compute_sobolev_objective,
    sample_theta,
    update_multiplier,
)
from tests.helpers.gan import DRY_IMPULSE_RESPONSE


def test_sobolev_objective_of_linear_critic_converges_to_distance_between_means():
    mean_difference = torch.tensor([3.0, 4.0])
    slope = torch.tensor([0.1, -0.1], requires_grad=True)
    multiplier = torch.tensor(0.0)
    rho = 0.5
    for _ in range(600):
        ipm = slope @ mean_difference
        norm = compute_sobolev_norm(slope.expand(4, 2))
        [gradient] = torch.autograd.grad(compute_sobolev_objective(ipm, norm, multiplier, rho), slope)
        slope.data += 0.02 * gradient
        multiplier = update_multiplier(multiplier, norm, rho)
    assert ipm.item() == pytest.approx(5, abs=0.01)
    assert norm.item() == pytest.approx(1, abs=0.01)
    assert multiplier.item() == pytest.approx(2.5, abs=0.01)


@pytest.mark.parametrize(
    ("eta", "expected"), [pytest.param(1, 3, id="above_bounds"), pytest.param(5, 0, id="within_bounds")]
)
def test_eigenvalue_penalty_counts_only_distance_above_bound(eta, expected):
    # The spectra differ by 3 and 2.5, and the map's has a norm of 5, so the bounds are 2 * eta and 0.5 * eta.
    score_maps = 2 * torch.diag(torch.tensor([4.0, 3.0]))[None]
    gradients = torch.diag(torch.tensor([1.0, 0.5, 0.1]))[None]
    penalty = compute_eigenvalue_penalty(score_maps, gradients, torch.tensor([0.4, 0.1]), eta)
    assert penalty.item() == pytest.approx(expected, rel=1e-6, abs=0)


def test_sample_theta_decays_faster_for_dry_room_than_flat_envelope():
    dry_theta = sample_theta(DRY_IMPULSE_RESPONSE, 16, np.random.default_rng(0))
    flat_theta = sample_theta(np.ones(8000, np.float32), 16, np.random.default_rng(0))
    assert dry_theta.norm().item() == pytest.approx(1)
    assert flat_theta.norm().item() == pytest.approx(1)
    assert dry_theta[0] / dry_theta[-1] > 2 * flat_theta[0] / flat_theta[-1]
