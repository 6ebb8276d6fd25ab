import numpy as np
import pytest
import python_speech_features

from earguard.detectors.syncnet.features import HOP_SAMPLES, compute_mfcc
from tests.helpers.audio import CLEAN_AUDIO, make_silence


@pytest.mark.parametrize("samples", [CLEAN_AUDIO, make_silence(1)], ids=["speech", "silence"])
def test_compute_mfcc_matches_python_speech_features(samples):
    expected = python_speech_features.mfcc(32_768 * samples.astype(np.float64))
    np.testing.assert_allclose(compute_mfcc(samples)[: len(expected)], expected, atol=1e-3)


@pytest.mark.parametrize("sample_count", [3200, 3201, 3359])
def test_compute_mfcc_shape(sample_count):
    assert compute_mfcc(CLEAN_AUDIO[:sample_count]).shape == (sample_count // HOP_SAMPLES, 13)
