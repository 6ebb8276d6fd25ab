import pytest
import torch
import transformers

from earguard.audio import SAMPLE_RATE
from earguard.recognizers.ctc.features import compute_model_inputs
from tests.helpers.audio import CLEAN_AUDIO, make_white_noise

SAMPLE_COUNT = 16_160


@pytest.mark.slow
@pytest.mark.parametrize("class_name", ["SeamlessM4TFeatureExtractor", "ParakeetFeatureExtractor"])
def test_compute_model_inputs_gradient_matches_finite_difference(class_name):
    feature_extractor = getattr(transformers, class_name)()

    def compute_features(waveform):
        return compute_model_inputs(feature_extractor, waveform)["input_features"]

    clip = CLEAN_AUDIO[:SAMPLE_COUNT] + make_white_noise(SAMPLE_COUNT / SAMPLE_RATE, 0.01)
    waveform = torch.tensor(clip, requires_grad=True)
    features = compute_features(waveform)
    projection = torch.randn(features.shape, generator=torch.Generator().manual_seed(0))
    [gradient] = torch.autograd.grad((features * projection).sum(), waveform)

    step = 1e-4 * gradient / gradient.norm()
    feature_difference = compute_features(waveform.detach() + step) - compute_features(waveform.detach() - step)
    assert float((feature_difference * projection).sum()) == pytest.approx(float(2 * gradient @ step), rel=0.1)
