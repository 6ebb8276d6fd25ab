import numpy as np
import torch

from earguard.audio import SAMPLE_RATE
from earguard.dsp.filters import apply_bandpass, convolve_fft


def make_tone(frequency_hz):
    return torch.tensor(np.sin(2 * np.pi * frequency_hz * np.arange(SAMPLE_RATE) / SAMPLE_RATE))


def test_convolve_fft_matches_direct_convolution():
    rng = np.random.default_rng(0)
    waveform = rng.standard_normal(100)
    impulse_responses = rng.standard_normal((2, 11))
    expected = [np.convolve(waveform, impulse_response) for impulse_response in impulse_responses]
    assert np.allclose(convolve_fft(torch.tensor(waveform), torch.tensor(impulse_responses)).numpy(), expected)


def test_apply_bandpass_removes_out_of_band_tones():
    mixture = make_tone(100) + make_tone(1000) + make_tone(5000)
    assert torch.allclose(apply_bandpass(mixture, 300, 3000), make_tone(1000), atol=1e-6)
