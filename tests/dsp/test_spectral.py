import torch

from earguard.dsp.spectral import compute_istft, compute_stft, resynthesize_with_window, run_griffin_lim
from tests.helpers.audio import CLEAN_AUDIO

WAVEFORM = torch.tensor(CLEAN_AUDIO[8_000:24_000])


def test_stft_round_trip():
    assert torch.allclose(compute_istft(compute_stft(WAVEFORM, 512), len(WAVEFORM)), WAVEFORM, atol=1e-6)


def test_resynthesize_with_window_is_identity_at_unit_scale():
    assert torch.allclose(resynthesize_with_window(WAVEFORM, 400, 1.0), WAVEFORM, atol=1e-6)


def test_run_griffin_lim_reduces_magnitude_error():
    magnitudes = compute_stft(WAVEFORM, 512).abs()
    initial_phase = torch.ones_like(magnitudes, dtype=torch.complex64)

    def compute_error(iteration_count):
        reconstruction = run_griffin_lim(magnitudes, initial_phase, len(WAVEFORM), iteration_count)
        return (compute_stft(reconstruction, 512).abs() - magnitudes).norm()

    assert compute_error(16) < compute_error(0) / 4
