import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from earguard.attacks.optimizer import LinfBall, RmsBall, SpectralAdam, minimize_loss
from earguard.dsp.levels import compute_rms


def compute_peak(samples):
    return np.abs(samples).max()


def compute_quadratic_loss(perturbation):
    return (perturbation - 1).square().sum(), None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("constraint_class", "compute_norm"),
    [pytest.param(RmsBall, compute_rms, id="rms"), pytest.param(LinfBall, compute_peak, id="linf")],
)
@given(radius=st.floats(1e-4, 0.1), sample_count=st.integers(1, 2000))
def test_minimize_loss_yields_feasible_pcm16_perturbations(constraint_class, compute_norm, radius, sample_count):
    iterates = minimize_loss(
        compute_quadratic_loss,
        torch.zeros(sample_count),
        constraint_class(radius),
        SpectralAdam(),
        step_count=4,
        learning_rate=0.6,
    )
    for perturbation, _ in iterates:
        assert compute_norm(perturbation.numpy()) <= radius * 1.0001
        assert torch.equal(perturbation * 2**15, (perturbation * 2**15).round())
