import io

import av
import numpy as np
import pytest

from earguard.audio import SAMPLE_RATE
from earguard.report.spectrogram import Spectrogram
from tests.helpers.audio import make_silence

TONE_HZ = 2000


@pytest.mark.parametrize("duration_s", [2, pytest.param(200, marks=pytest.mark.slow)])
def test_spectrogram_shows_tone_at_its_frequency_and_onset(duration_s):
    tone = np.sin(2 * np.pi * TONE_HZ * np.arange(SAMPLE_RATE) / SAMPLE_RATE).astype(np.float32)
    spectrogram = Spectrogram()
    for time_s in range(duration_s):
        spectrogram.add_samples(tone if time_s >= duration_s / 2 else make_silence(1))

    with av.open(io.BytesIO(spectrogram.encode_jpeg())) as container:
        pixels = next(container.decode()).to_ndarray(format="gray")
    height, width = pixels.shape
    tone_row = pixels[round(height * (1 - TONE_HZ / (SAMPLE_RATE / 2)))]
    onset_column = (tone_row > 200).argmax()
    assert width <= 2400
    assert onset_column / width == pytest.approx(0.5, abs=0.02)
