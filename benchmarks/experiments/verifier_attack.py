"""A white-box waveform attack on the verifier. It shares no code with the training attack."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from earguard.dsp.spectral import compute_istft, compute_power, compute_stft
from earguard.verifier.batching import create_length_mask
from earguard.verifier.model import Verifier

_TARGET_NLL_WEIGHTS = (0.0, 0.3)
"""Each clip is attacked once for each weight, with the loss `margin + weight * target_nll`."""
_FFT_SIZE = 512
_MOMENTUM_DECAY = 0.7
_POWER_DECAY = 0.82
_POWER_SMOOTHING_BINS = 3
_RELATIVE_POWER_FLOOR = 1e-6
# The step sizes are relative to the radius of the L2 ball.
_INITIAL_STEP_SIZE = 0.3
_MIN_STEP_SIZE = 0.01
_EPSILON = 1e-20

type Objective = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
"""Maps attacked waveforms, with the clip index and the loss index of each row, to the rows' scores and losses."""


def compute_margins(
    verifier: Verifier, waveforms: Tensor, lengths: Tensor, true_tokens: Tensor, target_tokens: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the log-likelihood of the true text minus that of the target, and the target's negative log-likelihood."""
    encoder_states = verifier.encode(waveforms, lengths)
    target_nll = verifier.whisper.compute_text_nll(encoder_states, target_tokens)
    return target_nll - verifier.whisper.compute_text_nll(encoder_states, true_tokens), target_nll


def minimize_margins(
    verifier: Verifier,
    waveforms: Tensor,
    lengths: Tensor,
    true_tokens: Tensor,
    target_tokens: Tensor,
    snrs_db: Sequence[int],
    step_count: int,
) -> Tensor:
    """Return the lowest margin of any step and loss, shape (clips, SNRs)."""
    nll_weights = torch.tensor(_TARGET_NLL_WEIGHTS, device=waveforms.device)

    def compute_objective(attacked: Tensor, clip_indices: Tensor, loss_indices: Tensor) -> tuple[Tensor, Tensor]:
        margins, target_nll = compute_margins(
            verifier, attacked, lengths[clip_indices], true_tokens[clip_indices], target_tokens[clip_indices]
        )
        return margins, margins + nll_weights[loss_indices] * target_nll

    return minimize_scores(compute_objective, len(nll_weights), waveforms, lengths, snrs_db, step_count)


def minimize_scores(
    compute_objective: Objective,
    loss_count: int,
    waveforms: Tensor,
    lengths: Tensor,
    snrs_db: Sequence[int],
    step_count: int,
) -> Tensor:
    """Attack each clip at each SNR with each loss, and return the lowest score of any loss, shape (clips, SNRs).

    The optimizer is L2 PGD with Adam's preconditioning in the STFT domain. On CUDA its steps run in bfloat16, and the
    best step's waveform is scored again in float32. The perturbation is not quantized to 16 bits, which favors the
    attacker.
    """
    device = waveforms.device
    grid_shape = (len(waveforms), len(snrs_db), loss_count)
    row_indices = torch.arange(math.prod(grid_shape), device=device)
    clip_indices, snr_indices, loss_indices = torch.unravel_index(row_indices, grid_shape)
    waveforms = waveforms[clip_indices]
    radii = _compute_norms(waveforms) * 10 ** (-torch.tensor(snrs_db, device=device)[snr_indices, None] / 20)
    is_signal = create_length_mask(lengths[clip_indices], waveforms.shape[1])

    perturbations = torch.zeros_like(waveforms)
    momentum = compute_stft(perturbations, _FFT_SIZE)
    power = compute_power(momentum)
    min_scores = torch.full((len(waveforms),), math.inf, device=device)
    best_waveforms = waveforms
    for step_index in range(step_count):
        attacked = (waveforms + perturbations).requires_grad_()
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            scores, losses = compute_objective(attacked, clip_indices, loss_indices)
        best_waveforms = torch.where((scores < min_scores)[:, None], attacked.detach(), best_waveforms)
        min_scores = torch.minimum(min_scores, scores.detach())
        gradient = torch.autograd.grad(losses.sum(), attacked)[0] * is_signal

        spectrum = compute_stft(gradient / _compute_norms(gradient), _FFT_SIZE)
        momentum = _MOMENTUM_DECAY * momentum + spectrum
        power = _POWER_DECAY * power + _smooth_power(compute_power(spectrum))
        progress = step_index / step_count
        # The preconditioning fades out, because the plain gradient is optimal on the surface of an L2 ball.
        exponent = max(0.0, 0.5 - progress)
        floored_power = power + _RELATIVE_POWER_FLOOR * power.mean((1, 2), keepdim=True) + _EPSILON
        direction = compute_istft(momentum / floored_power**exponent, waveforms.shape[1]) * is_signal
        step_sizes = radii * (_INITIAL_STEP_SIZE * (1 - progress) + _MIN_STEP_SIZE)
        perturbations = perturbations - step_sizes * direction / _compute_norms(direction)
        perturbations = perturbations * (radii / _compute_norms(perturbations)).clamp(max=1)
    min_scores, _ = compute_objective(best_waveforms, clip_indices, loss_indices)
    return min_scores.view(grid_shape).amin(2)


def _smooth_power(power: Tensor) -> Tensor:
    padding = _POWER_SMOOTHING_BINS // 2
    return functional.avg_pool2d(power[:, None], _POWER_SMOOTHING_BINS, 1, padding, count_include_pad=False)[:, 0]


def _compute_norms(waveforms: Tensor) -> Tensor:
    return waveforms.square().sum(1, keepdim=True).sqrt().clamp(min=_EPSILON)
