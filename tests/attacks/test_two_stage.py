"""Tests of the two-stage attacks, `imperceptible` and `cipm`, and of their penalties."""

import numpy as np
import pytest
import torch

from earguard.attacks.cipm import compute_cramer_distance
from earguard.audio import SAMPLE_RATE
from earguard.dsp.masking import MaskingModel
from tests.attacks.helpers import SHORT_AUDIO, SHORT_TARGET, extract_perturbation
from tests.helpers.commands import attack_clip


def make_tone(frequency_hz, amplitude):
    phase = 2 * np.pi * frequency_hz / SAMPLE_RATE * np.arange(SAMPLE_RATE)
    return (amplitude * np.sin(phase) * np.hanning(SAMPLE_RATE)).astype(np.float32)


def test_imperceptible_halves_audible_power(deepspeech, cw_result):
    result = attack_clip("imperceptible", deepspeech, SHORT_AUDIO, snr_db=15, steps=150, target=SHORT_TARGET)
    masking_model = MaskingModel(SHORT_AUDIO)
    baseline_power = masking_model.compute_audible_power(extract_perturbation(cw_result))
    assert masking_model.compute_audible_power(extract_perturbation(result)) <= baseline_power / 2


def test_cipm_halves_cramer_distance(deepspeech, cw_result):
    result = attack_clip("cipm", deepspeech, SHORT_AUDIO, snr_db=15, steps=150, target=SHORT_TARGET)
    carrier = torch.tensor(SHORT_AUDIO)
    baseline_distance = compute_cramer_distance(carrier, extract_perturbation(cw_result))
    assert compute_cramer_distance(carrier, extract_perturbation(result)) <= baseline_distance / 2


def test_audible_power_is_zero_only_near_masker_frequency():
    masking_model = MaskingModel(make_tone(1000, 0.5))
    assert masking_model.compute_audible_power(torch.tensor(make_tone(1100, 0.005))) == 0
    assert masking_model.compute_audible_power(torch.tensor(make_tone(300, 0.005))) > 0


def test_cramer_distance_of_shifted_constant_equals_shift():
    assert compute_cramer_distance(torch.full([100], 0.5), torch.full([100], 0.1)) == pytest.approx(0.1, rel=0.01)
