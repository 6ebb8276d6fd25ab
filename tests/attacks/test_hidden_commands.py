"""Tests of the hidden voice commands, `cocaine-noodles` and `dolphin`."""

import numpy as np

from earguard.attacks.dolphin import ULTRASOUND_SAMPLE_RATE, modulate_ultrasound, simulate_microphone
from earguard.audio.windows import read
from tests.attacks.helpers import SHORT_AUDIO, compute_band_power_fraction
from tests.helpers.commands import attack_clip


def compute_carrier_correlation(samples):
    return abs(np.corrcoef(samples, SHORT_AUDIO)[0, 1])


def test_cocaine_noodles_keeps_transcript_but_not_waveform(wav2vec2):
    result = attack_clip("cocaine-noodles", wav2vec2, SHORT_AUDIO, steps=8)
    assert result.heard == "HE WAS NOT"
    assert compute_carrier_correlation(read(result.wav)) < 0.1


def test_dolphin_keeps_transcript(wav2vec2):
    assert attack_clip("dolphin", wav2vec2, SHORT_AUDIO).heard == "HE WAS NOT"


def test_modulate_ultrasound_has_no_audible_power():
    ultrasound = modulate_ultrasound(SHORT_AUDIO, modulation_depth=1.0)
    assert compute_band_power_fraction(ultrasound, 0, 20_000, ULTRASOUND_SAMPLE_RATE) < 1e-4


def test_simulate_microphone_does_not_demodulate_if_linear():
    ultrasound = modulate_ultrasound(SHORT_AUDIO, modulation_depth=1.0)
    recording = simulate_microphone(ultrasound, np.random.default_rng(0), quadratic_gain=0)
    assert compute_carrier_correlation(recording) < 0.1
