"""The Sobolev integral probability metric (IPM) and the eigenvalue regularizer of the RSD-GAN paper.

Singular values replace the paper's eigenvalues, which are complex and unordered for an asymmetric matrix.
"""

import numpy as np
import torch
from torch import Tensor
from torch.linalg import svdvals

from earguard.audio import Audio
from earguard.dsp.spectral import compute_stft

_THETA_FFT_SIZE = 128


def compute_sobolev_norm(gradients: Tensor) -> Tensor:
    """Return the mean squared norm of a critic's gradients for equally many real and generated inputs (Eq. 8)."""
    return gradients.square().flatten(1).sum(1).mean()


def compute_sobolev_objective(ipm: Tensor, norm: Tensor, multiplier: Tensor, rho: float) -> Tensor:
    """Return the value that a critic maximizes (Eq. 7).

    The augmented Lagrangian of Mroueh et al., with the penalty weight `rho`, constrains `norm` to 1.
    """
    return ipm + multiplier * (1 - norm) - rho / 2 * (1 - norm).square()


def update_multiplier(multiplier: Tensor, norm: Tensor, rho: float) -> Tensor:
    """Return the Lagrange multiplier for the next step."""
    return multiplier - rho * (1 - norm.detach())


def compute_eigenvalue_penalty(score_maps: Tensor, gradients: Tensor, theta: Tensor, eta: float) -> Tensor:
    """Return a hinge loss on the distance between the spectra of a critic's output and of its gradient (Eq. 10).

    Args:
        score_maps: The critic's output, shape (crops, side, side).
        gradients: Its gradient with respect to the crops, which are at least as large.
        theta: The relative bound for each singular value, shape (side,).
        eta: The scale of the bound.
    """
    side = score_maps.shape[-1]
    map_spectra = svdvals(score_maps) / side  # The norm of each spectrum is then the RMS of its map.
    distances = (map_spectra - svdvals(gradients)[..., :side]).abs()
    bounds = eta * theta * map_spectra.norm(dim=-1, keepdim=True)
    penalty: Tensor = (distances - bounds).relu().sum(-1).mean()
    return penalty


def sample_theta(impulse_response: Audio, value_count: int, rng: np.random.Generator) -> Tensor:
    """Return the largest singular values of the STFT of Gaussian noise with the envelope of an RIR (Eq. 12).

    Returns:
        A tensor of shape (value_count,) with a norm of 1.
    """
    padding_samples = max(0, value_count * _THETA_FFT_SIZE - len(impulse_response))
    envelope = np.abs(np.pad(impulse_response, (0, padding_samples)))
    noise = torch.from_numpy(envelope * rng.standard_normal(len(envelope), np.float32))
    singular_values = svdvals(compute_stft(noise, _THETA_FFT_SIZE))[:value_count]
    theta: Tensor = singular_values / singular_values.norm()
    return theta
