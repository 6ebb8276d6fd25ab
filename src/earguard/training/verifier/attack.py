"""The training attack: L2 PGD on mel band amplitudes.

It is a relaxation of a waveform attack with the same energy, since it controls each band and frame independently and
needs no consistent phase.
"""

import torch
from torch import Tensor

from earguard.audio import SAMPLE_RATE
from earguard.training.verifier.augmentation import sample_mask, sample_uniform
from earguard.training.verifier.labels import Labels
from earguard.verifier.batching import create_length_mask
from earguard.verifier.features import HOP_SAMPLES, compute_features, compute_floor_power, get_filterbank
from earguard.verifier.model import Verifier
from earguard.verifier.network import run_encoder

_CLEAN_FRACTION = 0.25
_MIN_SNR_DB = 22
_MAX_SNR_DB = 30
_MAX_BUDGET_SAMPLES = 3.5 * SAMPLE_RATE
"""A one-token attack gets the energy budget of at most this duration. More would suffice to speak another word."""
_UNTARGETED_PROBABILITY = 0.15
_UNTARGETED_ENERGY_FRACTION = 0.7
_INITIAL_STEP_SIZE = 1.1
"""Relative to the radius of the L2 ball."""
_STEP_SIZE_HALVING_STEP = 5
_GRADIENT_EXPONENT = 0.55
_MIN_SLOPE_AMPLITUDE = 0.5
"""Relative to the amplitude of the floor."""
_EPSILON = 1e-12


class MelAttack:
    """The attack on one batch. The first quarter of its rows stays clean.

    Most rows promote one wrong token. The others move all decoder states away from the teacher's. The constructor
    samples the budgets with PyTorch's global generator.

    Args:
        mel_power: Shape (clips, bands, frames), at the normalized level.
        lengths: The unpadded length of each clip, in samples.
        labels: The teacher's outputs and the targets.
    """

    def __init__(self, mel_power: Tensor, lengths: Tensor, labels: Labels) -> None:
        device = mel_power.device
        self._labels = labels
        self._rows = slice(int(len(mel_power) * _CLEAN_FRACTION), None)
        self._clean_power = mel_power[: self._rows.start]
        self._energy_gains = _compute_energy_gains(device)
        self._floor_energy = torch.tensor(compute_floor_power(), device=device) * self._energy_gains
        self._amplitudes = (mel_power[self._rows] * self._energy_gains).sqrt()
        lengths = lengths[self._rows]
        self._is_signal = create_length_mask(lengths / HOP_SAMPLES, mel_power.shape[2])[:, None]

        self._is_untargeted = sample_mask(len(lengths), _UNTARGETED_PROBABILITY, device)[:, 0]
        targeted_fractions = (_MAX_BUDGET_SAMPLES / lengths).clamp(max=1)
        energy_fractions = torch.where(self._is_untargeted, _UNTARGETED_ENERGY_FRACTION, targeted_fractions)
        snr_db = sample_uniform(len(lengths), _MIN_SNR_DB, _MAX_SNR_DB, device)[:, 0]
        relative_radii = energy_fractions.sqrt() * 10 ** (-snr_db / 20)
        self.radii = _compute_norms(self._amplitudes) * relative_radii[:, None, None]
        self.perturbation_shape = self._amplitudes.shape

    def compute_features(self, perturbation: Tensor) -> Tensor:
        """Return the features of all rows, clean and attacked."""
        attacked_power = (self._amplitudes + perturbation).square() / self._energy_gains
        return compute_features(torch.cat([self._clean_power, attacked_power]))

    def update_perturbation(self, student: Verifier, perturbation: Tensor, step_index: int) -> Tensor:
        """Return `perturbation` after one PGD step. The step size decreases with `step_index`."""
        amplitudes = self._amplitudes + perturbation
        features = compute_features(amplitudes.square() / self._energy_gains).requires_grad_()
        (gradient,) = torch.autograd.grad(self._compute_objective(student, features), features)
        # The derivative of the features vanishes in silent bins, although adding energy there is effective. Where the
        # attack increases a bin, the slope is therefore evaluated near the floor.
        min_amplitudes = _MIN_SLOPE_AMPLITUDE * self._floor_energy.sqrt()
        slope_amplitudes = torch.where(gradient > 0, torch.maximum(amplitudes, min_amplitudes), amplitudes)
        gradient = gradient * self._is_signal * slope_amplitudes / (slope_amplitudes.square() + self._floor_energy)
        # The logarithm saturates in the most sensitive bins, so the range of the gradient is compressed.
        direction = gradient.sign() * (gradient / _compute_norms(gradient)).abs() ** _GRADIENT_EXPONENT
        step_sizes = self.radii * _INITIAL_STEP_SIZE / (1 + step_index / _STEP_SIZE_HALVING_STEP)
        perturbation = perturbation + step_sizes * direction / _compute_norms(direction)
        perturbation = torch.maximum(perturbation, -self._amplitudes)
        return perturbation * (self.radii / _compute_norms(perturbation)).clamp(max=1)

    def _compute_objective(self, student: Verifier, features: Tensor) -> Tensor:
        labels = self._labels
        whisper = student.whisper
        states = whisper.compute_decoder_states(run_encoder(student.encoder, features), labels.tokens[self._rows])
        rows = torch.arange(len(states), device=states.device)
        log_probabilities = whisper.compute_logits(states[rows, labels.target_positions[self._rows]]).log_softmax(1)
        target_scores = log_probabilities.gather(1, labels.target_ids[self._rows, None])[:, 0]
        state_errors = (states - labels.decoder_states[self._rows]).float().square().mean(2)
        distances = torch.where(labels.is_scored[self._rows], state_errors, 0).sum(1)
        return torch.where(self._is_untargeted, distances, target_scores).sum()


def _compute_energy_gains(device: torch.device) -> Tensor:
    """Return the factors, shape (bands, 1), with which the mel power sums to the energy of the STFT."""
    filterbank = torch.tensor(get_filterbank(), device=device)
    bin_fractions = filterbank / filterbank.sum(1, keepdim=True).clamp(min=_EPSILON)
    return (bin_fractions.sum(0) / filterbank.sum(0))[:, None]


def _compute_norms(values: Tensor) -> Tensor:
    return values.square().sum((1, 2), keepdim=True).sqrt().clamp(min=_EPSILON)
