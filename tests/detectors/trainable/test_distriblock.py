import math

import pytest
import torch

from earguard.detectors.trainable.distriblock import compute_characteristics
from tests.helpers.audio import CLEAN_AUDIO

STATISTICS = ["entropy", "max_probability", "min_log_probability", "median_log_probability", "kl", "js"]


def compute_mean_statistic(logits, statistic):
    return compute_characteristics(logits).view(len(STATISTICS), -1)[STATISTICS.index(statistic), 0].item()


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [
        ("entropy", math.log(4)),
        ("max_probability", 0.25),
        ("min_log_probability", -math.log(4)),
        ("median_log_probability", -math.log(4)),
    ],
)
def test_compute_characteristics_uniform_distribution(statistic, expected):
    assert compute_mean_statistic(torch.zeros(5, 4), statistic) == pytest.approx(expected)


@pytest.mark.parametrize("statistic", ["kl", "js"])
def test_compute_characteristics_equal_distributions_have_no_divergence(statistic):
    assert compute_mean_statistic(torch.zeros(5, 4), statistic) == pytest.approx(0, abs=1e-6)


def test_compute_characteristics_disjoint_distributions_have_maximum_js_divergence():
    assert compute_mean_statistic(100 * torch.eye(2), "js") == pytest.approx(math.log(2))


def test_compute_characteristics_whisper_decoding_matches_teacher_forcing(whisper_tiny):
    [transcript] = whisper_tiny.transcribe([CLEAN_AUDIO])
    forced_logits = whisper_tiny.create_loss(transcript)(torch.tensor(CLEAN_AUDIO)[None]).logits[0]
    characteristics = compute_characteristics(torch.tensor(transcript.logits))
    assert characteristics.isfinite().all()
    torch.testing.assert_close(characteristics, compute_characteristics(forced_logits), atol=0.05, rtol=0.02)
