"""Pizarro et al., "DistriBlock" (2024): detection from statistics of the recognizer's output distributions."""

import math

import torch
from torch import Tensor, nn

from earguard.detectors.base import require_recognizer
from earguard.detectors.trainable.base import NetworkSizes, TrainableDetector
from earguard.detectors.trainable.classifier import ClassifierDetector, ClassifierTrainingConfig
from earguard.detectors.trainable.heads import MlpHead, Standardizer
from earguard.recognizers.base import Recognizer
from earguard.recognizers.capabilities import require_gradients

FEATURE_INDEX_KEY = "chosen"
"""The key of the Gaussian's characteristic in `NetworkSizes`."""

_CHARACTERISTIC_COUNT = 24
_POOLING_FUNCTIONS = (torch.mean, torch.max, torch.min, torch.median)
_HIDDEN_SIZES = (72, 72, 72)
_THRESHOLD_Z_SCORE = 2


class DistriBlock(ClassifierDetector):
    """The paper's MLP over all 24 characteristics. This one standardizes its input and keeps the last epoch."""

    stored_name = "DistriBlock"
    default_config = ClassifierTrainingConfig(
        chunk_frames=1, epoch_count=250, learning_rate=1e-4, batch_size=10, standardizes_features=True
    )

    def prepare_feature_extraction(self, recognizer: Recognizer | None) -> None:
        require_gradients(require_recognizer(recognizer), "distriblock")

    def compute_features(self, waveform: Tensor, logits: Tensor) -> Tensor:
        return compute_characteristics(logits)

    def create_head(self, chunk_frames: int, feature_count: int) -> nn.Module:
        return MlpHead(chunk_frames * feature_count, *_HIDDEN_SIZES)


class GaussianDistriBlock(TrainableDetector):
    """The paper's Gaussian, fitted to benign clips on the one characteristic that best separates the classes."""

    stored_name = "GaussianDistriBlock"

    def __init__(self, recognizer: Recognizer | None, device: str | None = None) -> None:
        require_gradients(require_recognizer(recognizer), "distriblock")
        super().__init__(recognizer, device)

    def compute_features(self, waveform: Tensor, logits: Tensor) -> Tensor:
        return compute_characteristics(logits)

    def create_network(self, sizes: NetworkSizes) -> nn.Module:
        return _GaussianScorer(sizes[FEATURE_INDEX_KEY])


class _GaussianScorer(Standardizer):
    """The negative log-likelihood of one characteristic in nats, relative to that at two standard deviations."""

    def __init__(self, feature_index: int) -> None:
        super().__init__(_CHARACTERISTIC_COUNT)
        self._feature_index = feature_index

    def forward(self, characteristics: Tensor) -> Tensor:
        z_score = super().forward(characteristics)[0, self._feature_index]
        return (z_score.square() - _THRESHOLD_Z_SCORE**2) / 2


def compute_characteristics(logits: Tensor) -> Tensor:
    """Pool six statistics of the output distributions by their mean, maximum, minimum and median.

    The statistics are the entropy, the maximum probability, the minimum and median log-probability, and the
    Kullback-Leibler and Jensen-Shannon divergences between consecutive distributions.

    Args:
        logits: Shape (frames or tokens, vocabulary).

    Returns:
        A tensor of shape (1, 24), with the four pooled values of each statistic in turn.
    """
    # Whisper's suppressed tokens have logits of -inf, which would be the minimum of every step.
    min_finite_logits = logits.masked_fill(logits.isinf(), math.inf).amin(1, keepdim=True)
    log_probs = torch.maximum(logits, min_finite_logits).log_softmax(1)
    previous = log_probs[:-1] if len(log_probs) > 1 else log_probs
    following = log_probs[1:] if len(log_probs) > 1 else log_probs
    mixture = torch.logaddexp(previous, following) - math.log(2)
    statistics = (
        -(log_probs.exp() * log_probs).sum(1),
        log_probs.amax(1).exp(),
        log_probs.amin(1),
        log_probs.median(1).values,
        _compute_kl_divergence(previous, following),
        (_compute_kl_divergence(previous, mixture) + _compute_kl_divergence(following, mixture)) / 2,
    )
    pooled_values = [pool(statistic) for statistic in statistics for pool in _POOLING_FUNCTIONS]
    return torch.stack(pooled_values)[None]


def _compute_kl_divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    return (log_p.exp() * (log_p - log_q)).sum(1)
