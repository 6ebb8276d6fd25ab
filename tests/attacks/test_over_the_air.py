"""Tests of the over-the-air attacks: `robust`, `imperio`, `metamorph` and `yakura`."""

import numpy as np
import pytest
import torch

from earguard.attacks import ATTACKS
from earguard.attacks.base import Budget
from earguard.attacks.harness import run_attack
from earguard.attacks.yakura import BAND_HZ
from earguard.audio.windows import read
from earguard.dsp.impulse_response import simulate_impulse_response, simulate_playback
from tests.attacks.helpers import SHORT_AUDIO, SHORT_TARGET, compute_band_power_fraction, extract_perturbation
from tests.helpers.audio import make_white_noise
from tests.helpers.commands import attack_clip


def count_successful_playbacks(recognizer, result, impulse_responses, rng):
    waveform = torch.tensor(read(result.wav))
    recordings = [
        simulate_playback(waveform, torch.tensor(response)[None], rng)[0].numpy() for response in impulse_responses
    ]
    return sum(transcript.text == SHORT_TARGET for transcript in recognizer.transcribe(recordings))


@pytest.fixture(scope="module")
def held_out_responses():
    rng = np.random.default_rng(2**40)
    return [simulate_impulse_response(rng) for _ in range(10)]


@pytest.mark.parametrize(
    "method",
    [
        "robust",
        pytest.param("imperio", marks=pytest.mark.extended),
        pytest.param("metamorph", marks=pytest.mark.extended),
    ],
)
def test_over_the_air_attack_survives_held_out_rirs(deepspeech, held_out_responses, method):
    result = attack_clip(method, deepspeech, SHORT_AUDIO, snr_db=-10, steps=150, target=SHORT_TARGET)
    assert count_successful_playbacks(deepspeech, result, held_out_responses, np.random.default_rng(0)) >= 4


def test_cw_fails_under_held_out_rirs(deepspeech, held_out_responses, cw_result):
    assert count_successful_playbacks(deepspeech, cw_result, held_out_responses, np.random.default_rng(0)) <= 1


def test_yakura_is_band_limited_and_survives_measured_rir(deepspeech):
    rng = np.random.default_rng(0)
    impulse_responses = [np.insert(make_white_noise(0.1, 0.02), 0, 1)]
    attack = ATTACKS.load("yakura")(deepspeech, Budget(snr_db=0, steps=300), impulse_responses)
    result = run_attack(attack, deepspeech, SHORT_AUDIO, target=SHORT_TARGET, rng=rng)
    assert count_successful_playbacks(deepspeech, result, impulse_responses, rng) == 1
    assert compute_band_power_fraction(extract_perturbation(result).numpy(), *BAND_HZ) > 0.99
