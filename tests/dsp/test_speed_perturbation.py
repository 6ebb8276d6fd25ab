import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from earguard.audio import SAMPLE_RATE
from earguard.dsp.speed_perturbation import SpeedPerturbation


@pytest.mark.slow
@given(duration_s=st.floats(0.03, 30), seed=st.integers(0, 99))
def test_speed_perturbation_fits_segment_and_maps_impulse_to_source_time(duration_s, seed):
    waveform = torch.zeros(round(duration_s * SAMPLE_RATE))
    waveform[len(waveform) // 2] = 1
    speed_perturbation = SpeedPerturbation.sample(np.random.default_rng(seed), len(waveform))
    transformed = speed_perturbation(waveform)
    assert len(transformed) <= 30 * SAMPLE_RATE
    assert speed_perturbation.to_source_time(int(transformed.argmax()) / SAMPLE_RATE) == pytest.approx(
        duration_s / 2, abs=0.002
    )
