"""The NumPy implementations, against the libraries whose results they reproduce."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import next_fast_len

from earguard.audio import SAMPLE_RATE
from earguard.dsp.mel import create_mel_filterbank
from earguard.dsp.spectral import compute_istft, compute_stft, find_fast_fft_size


@given(st.integers(1, 500_000))
def test_find_fast_fft_size_matches_scipy(min_size):
    assert find_fast_fft_size(min_size) == next_fast_len(min_size, real=True)


@given(st.integers(1, 3_000), st.sampled_from([(512, 128, 512), (400, 50, 200), (400, 160, 400)]))
def test_compute_stft_matches_pytorch_and_inverts(sample_count, sizes):
    fft_size, hop_samples, window_samples = sizes
    waveform = np.random.default_rng(sample_count).standard_normal(sample_count, np.float32)
    window = torch.hann_window(window_samples)
    expected = torch.stft(torch.tensor(waveform), *sizes, window, pad_mode="constant", return_complex=True)
    spectrum = compute_stft(waveform, fft_size, hop_samples, window_samples)
    np.testing.assert_allclose(spectrum, expected, atol=1e-4)
    np.testing.assert_allclose(compute_istft(spectrum, sample_count, hop_samples, window_samples), waveform, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("band_count", "low_hz", "high_hz"), [(80, 0, 8000), (128, 0, 8000), (40, 125, 7600)])
def test_create_mel_filterbank_matches_transformers(band_count, low_hz, high_hz):
    from transformers.audio_utils import mel_filter_bank

    expected = mel_filter_bank(201, band_count, low_hz, high_hz, SAMPLE_RATE, "slaney", "slaney")
    np.testing.assert_allclose(create_mel_filterbank(400, band_count, low_hz, high_hz), expected, atol=1e-8)
