import numpy as np
import pytest

from earguard.audio import SAMPLE_RATE
from earguard.audio.silence_detection import find_quietest_pause
from tests.helpers.audio import make_silence, make_white_noise

LOUD_NOISE = make_white_noise(1, 0.1)


def test_find_quietest_pause_ignores_leading_and_trailing_silence():
    samples = np.concatenate([make_silence(3), LOUD_NOISE, make_white_noise(0.5), LOUD_NOISE, make_silence(3)])
    assert 4 < find_quietest_pause(samples) / SAMPLE_RATE < 4.5


@pytest.mark.parametrize(
    "samples",
    [
        pytest.param(make_silence(5), id="silence"),
        pytest.param(LOUD_NOISE[:100], id="too_short"),
        pytest.param(np.append(LOUD_NOISE[:4000], make_silence(5)), id="single_burst"),
    ],
)
def test_find_quietest_pause_without_candidate(samples):
    assert find_quietest_pause(samples) is None
