import numpy as np
import pytest
import torch

from earguard.errors import LimitError
from earguard.verifier.batching import stack_clips
from earguard.verifier.features import (
    compute_features,
    compute_floor_power,
    compute_mel_power,
    normalize_level,
    select_padded_duration_s,
)

CPU = torch.device("cpu")


@pytest.mark.parametrize(("sample_count", "expected_s"), [(0, 2), (30_400, 2), (30_401, 3), (446_400, 28)])
def test_select_padded_duration_leaves_minimum_padding(sample_count, expected_s):
    assert select_padded_duration_s(sample_count) == expected_s


def test_select_padded_duration_rejects_long_clip():
    with pytest.raises(LimitError, match=r"at most 27\.9 s"):
        select_padded_duration_s(446_401)


def test_normalize_level_ignores_gain_and_padding():
    clips = [np.full(100, 0.001, np.float32), np.full(900, 0.9, np.float32)]
    normalized = normalize_level(*stack_clips(clips, 1000, CPU))
    assert normalized[:, 0].tolist() == pytest.approx([0.05, 0.05])


def test_features_of_silence_have_finite_gradient():
    waveforms = torch.zeros(1, 1600, requires_grad=True)
    compute_features(compute_mel_power(normalize_level(waveforms, torch.tensor([800])))).sum().backward()
    assert waveforms.grad.isfinite().all()


def test_floor_power_matches_white_noise_25_db_below_normalized_level():
    noise = torch.randn(1, 320_000, generator=torch.Generator().manual_seed(0)) * 0.05 * 10 ** (-25 / 20)
    torch.testing.assert_close(
        compute_mel_power(noise)[0].mean(1), torch.tensor(compute_floor_power())[:, 0], rtol=0.1, atol=0
    )
