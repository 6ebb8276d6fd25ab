"""The MFCC implementations of the two DeepSpeech releases."""

import numpy as np
import pytest
import python_speech_features
import torch
from hypothesis import given
from hypothesis import strategies as st

from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import to_pcm16
from earguard.dsp.mfcc import compute_psf_mfcc, compute_tensorflow_mfcc
from tests.helpers.audio import CLEAN_AUDIO, make_silence

SPEECH_START_SAMPLE = 9000


@given(sample_count=st.integers(1, 3000))
def test_compute_psf_mfcc_matches_python_speech_features(sample_count):
    clip = CLEAN_AUDIO[SPEECH_START_SAMPLE : SPEECH_START_SAMPLE + sample_count]
    expected = python_speech_features.mfcc(
        to_pcm16(clip), SAMPLE_RATE, winlen=0.032, winstep=0.02, numcep=26, winfunc=np.hamming
    )
    assert compute_psf_mfcc(torch.tensor(clip)).numpy() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("compute_mfcc", [compute_psf_mfcc, compute_tensorflow_mfcc])
def test_mfcc_gradient_with_digital_silence(compute_mfcc):
    waveform = torch.tensor(np.concatenate([make_silence(0.2), CLEAN_AUDIO[:SAMPLE_RATE]]), requires_grad=True)
    [gradient] = torch.autograd.grad(compute_mfcc(waveform).sum(), waveform)
    assert gradient.isfinite().all()
    assert gradient.any()
