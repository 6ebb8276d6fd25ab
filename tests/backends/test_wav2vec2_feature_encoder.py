import numpy as np
import pytest
import torch
import transformers

from earguard.audio import SAMPLE_RATE
from earguard.dsp.arrays import to_numpy
from tests.helpers.audio import CLEAN_AUDIO, WAV2VEC2


@pytest.fixture(scope="module")
def reference_model():
    return transformers.AutoModelForCTC.from_pretrained(WAV2VEC2)


@pytest.mark.parametrize(
    "sample_count",
    [
        pytest.param(400, id="one_frame"),
        pytest.param(16_079, id="one_sample_short_of_a_chunk"),
        pytest.param(16_400, id="one_frame_in_second_chunk"),
        pytest.param(40_000, id="three_chunks"),
    ],
)
def test_chunked_feature_encoder_matches_transformers(wav2vec2, reference_model, sample_count):
    clip = CLEAN_AUDIO[:sample_count]
    feature_extractor = transformers.AutoFeatureExtractor.from_pretrained(WAV2VEC2)
    with torch.no_grad():
        expected = reference_model(**feature_extractor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt")).logits
    for waveforms in (clip[None], torch.tensor(clip)[None]):
        np.testing.assert_allclose(to_numpy(wav2vec2.compute_logits(waveforms)), expected, atol=0.02)
