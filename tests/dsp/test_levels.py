import numpy as np
import pytest
import torch

from earguard.dsp.levels import compute_attenuated_rms, compute_rms, compute_snr_db, compute_tensor_rms
from tests.helpers.audio import CLEAN_AUDIO, make_silence


@pytest.mark.parametrize(("samples", "expected"), [([1, -7], 5), ([], 0)], ids=["nonempty", "empty"])
def test_compute_rms(samples, expected):
    assert compute_rms(np.float32(samples)) == expected


@pytest.mark.parametrize(("dim", "expected"), [(None, 5), (-1, [[1], [7]]), ((0, 1), [[5]])], ids=["all", "one", "two"])
def test_compute_tensor_rms_dimensions(dim, expected):
    assert compute_tensor_rms(torch.tensor([[1.0, -1.0], [7.0, -7.0]]), dim).tolist() == expected


def test_compute_attenuated_rms():
    assert compute_attenuated_rms(CLEAN_AUDIO, 20) == pytest.approx(compute_rms(CLEAN_AUDIO) / 10)


def test_compute_snr_db_is_power_ratio():
    assert compute_snr_db(CLEAN_AUDIO, CLEAN_AUDIO / 10) == pytest.approx(20)


def test_compute_snr_db_silent_noise():
    assert compute_snr_db(CLEAN_AUDIO, make_silence(1)) is None
