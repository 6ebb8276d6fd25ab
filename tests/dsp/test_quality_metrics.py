import numpy as np
import pytest

from earguard.dsp.levels import compute_snr_db
from earguard.dsp.quality_metrics import compute_segmental_snr_db, measure_quality
from tests.helpers.audio import CLEAN_AUDIO, make_white_noise


@pytest.mark.slow
def test_measure_quality_treats_excess_length_as_prefix():
    prefix = make_white_noise(0.5, 0.01)
    metrics = measure_quality(CLEAN_AUDIO, np.concatenate([prefix, CLEAN_AUDIO]))
    padded_prefix = np.pad(prefix, (0, len(CLEAN_AUDIO) - len(prefix)))
    assert metrics["snr_db"] == pytest.approx(compute_snr_db(CLEAN_AUDIO, padded_prefix))
    assert metrics["stoi"] > 0.99


def test_measure_quality_shorter_clip():
    assert measure_quality(CLEAN_AUDIO, CLEAN_AUDIO[:-1]) == {"snr_db": None, "segmental_snr_db": None, "stoi": None}


@pytest.mark.parametrize(("noise_gain", "expected_db"), [(0.1, 20), (0, 35), (100, -10)], ids=["mid", "max", "min"])
def test_compute_segmental_snr_db_is_clamped(noise_gain, expected_db):
    signal = make_white_noise(1, 0.1)
    assert compute_segmental_snr_db(signal, noise_gain * signal) == pytest.approx(expected_db)


@pytest.mark.slow
def test_measure_quality_scaled_signal():
    noise = make_white_noise(2, 0.1)
    expected = {"snr_db": 20, "segmental_snr_db": 20, "stoi": 1}
    assert measure_quality(noise, noise * np.float32(1.1)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_measure_quality_clamps_segmental_snr_of_identical_signals():
    assert measure_quality(CLEAN_AUDIO, CLEAN_AUDIO)["segmental_snr_db"] == 35


def test_measure_quality_is_undefined_for_short_identical_signals():
    assert set(measure_quality(CLEAN_AUDIO[:100], CLEAN_AUDIO[:100]).values()) == {None}
