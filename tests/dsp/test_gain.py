import numpy as np
import pytest
import torch

from earguard.audio import SAMPLE_RATE
from earguard.dsp.gain import equalize_loudness
from tests.helpers.audio import CLEAN_AUDIO, make_white_noise


def test_equalize_loudness_skips_single_utterance():
    waveform = torch.tensor(CLEAN_AUDIO)
    assert equalize_loudness(waveform) is waveform


def test_equalize_loudness_matches_quiet_and_loud_sections():
    waveform = torch.tensor(np.concatenate([make_white_noise(8, 0.1), make_white_noise(8, 0.02)]))
    equalized = equalize_loudness(waveform)
    section_length = 4 * SAMPLE_RATE
    assert float(equalized[-section_length:].std() / equalized[:section_length].std()) == pytest.approx(1, abs=0.05)
