import numpy as np
import pytest
import torch

from earguard.audio import MIN_SAMPLES, SAMPLE_RATE
from earguard.training.verifier.augmentation import augment_waveforms
from earguard.training.verifier.sampling import SpeechSource, sample_crops
from earguard.verifier.batching import create_length_mask
from earguard.verifier.features import MIN_PADDING_SAMPLES, PADDED_DURATIONS_S

CPU = torch.device("cpu")


def generate_clip(sample_count, amplitude=1000):
    return (amplitude * np.random.default_rng(0).standard_normal(sample_count)).astype(np.int16)


@pytest.mark.parametrize("language", ["en", None])
@pytest.mark.parametrize(
    ("sample_count", "amplitude"),
    [(MIN_SAMPLES, 1000), (30_000, 1000), (640_000, 1000), (64_000, 0)],
    ids=["shortest", "short", "long", "silent"],
)
def test_augmented_crops_are_finite_and_padded(sample_count, amplitude, language):
    sources = [SpeechSource([generate_clip(sample_count, amplitude)], 1, language)]
    for seed in range(4):
        crops = sample_crops(sources, 6, np.random.default_rng(seed), CPU)
        padded_length = crops.waveforms.shape[1]
        augmented = augment_waveforms(crops.waveforms, crops.lengths, torch.ones(10))
        assert padded_length / SAMPLE_RATE in PADDED_DURATIONS_S
        assert crops.lengths.max() <= padded_length - MIN_PADDING_SAMPLES
        assert augmented.isfinite().all()
        assert not augmented[~create_length_mask(crops.lengths, padded_length)].any()


def test_sample_crops_follows_source_weights():
    clips = [generate_clip(SAMPLE_RATE)]
    sources = [SpeechSource(clips, 9, "de"), SpeechSource(clips, 1, "en")]
    rng = np.random.default_rng(0)
    languages = [sample_crops(sources, 2, rng, CPU).languages[0] for _ in range(100)]
    assert 80 <= languages.count("de") < 100
