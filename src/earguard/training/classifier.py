"""The training algorithm of each kind of trainable detector."""

import math
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from functools import singledispatch
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import mannwhitneyu
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from earguard.backends.pytorch.device import select_device
from earguard.backends.pytorch.precision import enable_autocast
from earguard.detectors.trainable.base import TrainableDetector
from earguard.detectors.trainable.classifier import ClassifierDetector, ClassifierTrainingConfig
from earguard.detectors.trainable.distriblock import FEATURE_INDEX_KEY, GaussianDistriBlock
from earguard.detectors.trainable.heads import ChunkedClassifier, LstmHead, MlpHead, Standardizer
from earguard.detectors.trainable.rbf import POINT_COUNT_KEY, LogitRbf, RbfPredictor
from earguard.errors import UsageError
from earguard.optional_dependencies import import_optional
from earguard.training.checkpoint import Stateful
from earguard.training.loop import Metrics, run_training

_STORED_CLASS_NAMES = {
    ChunkedClassifier: "AnyLength",
    MlpHead: "Dense",
    LstmHead: "Recurrent",
    Standardizer: "_Standard",
}
"""The names of the network classes in a checkpoint's description of the architecture."""
_SHUFFLE_STREAM_ID = 1
"""It separates the RNG that shuffles an epoch from the RNGs of the steps."""


@singledispatch
def train_detector(
    detector: TrainableDetector, features: Sequence[Tensor], labels: Sequence[bool], output_directory: Path, seed: int
) -> Iterator[float]:
    """Train `detector` and save its weights, resuming from a checkpoint in `output_directory` if there is one.

    Args:
        detector: It is not modified; call its `load_weights` to use the result.
        features: One tensor of shape (frames, feature count) for each segment.
        labels: Whether each segment is attacked.
        output_directory: The destination of the weights, and of any checkpoint and TensorBoard log.
        seed: The seed of the initial weights and of all sampling.

    Yields:
        The completed fraction of the training. The weights are saved once the iterator is exhausted.
    """
    raise UsageError(f"no training algorithm is registered for {type(detector).__name__}")


@train_detector.register
def _train_classifier(
    detector: ClassifierDetector, features: Sequence[Tensor], labels: Sequence[bool], output_directory: Path, seed: int
) -> Iterator[float]:
    sizes = detector.get_network_sizes(feature_count=features[0].shape[1])
    torch.manual_seed(seed)
    network = detector.create_network(sizes)
    detector.initialize_buffers(network, features)
    trainer = _ClassifierTrainer(network, features, labels, detector.config, seed, select_device(detector.device))
    step_count = trainer.step_count
    for completed_step_count, _ in run_training(trainer, output_directory, step_count=step_count, seed=seed):
        yield completed_step_count / step_count
    detector.save_weights(output_directory, network.state_dict(), sizes)


@train_detector.register
def _fit_gaussian(
    detector: GaussianDistriBlock, features: Sequence[Tensor], labels: Sequence[bool], output_directory: Path, seed: int
) -> Iterator[float]:
    """Fit the benign moments, and select the characteristic whose distance from the mean has the highest AUROC."""
    characteristics = torch.cat(list(features))
    is_attacked = torch.tensor(labels)
    standardizer = Standardizer.from_samples(characteristics[~is_attacked])
    distances = (characteristics - standardizer.mean).abs()
    u_statistics = mannwhitneyu(distances[is_attacked], distances[~is_attacked]).statistic
    detector.save_weights(output_directory, standardizer.state_dict(), {FEATURE_INDEX_KEY: int(u_statistics.argmax())})
    yield 1.0


@train_detector.register
def _fit_gaussian_process(
    detector: LogitRbf, features: Sequence[Tensor], labels: Sequence[bool], output_directory: Path, seed: int
) -> Iterator[float]:
    gaussian_process = import_optional("sklearn.gaussian_process", "train")
    points = torch.cat(list(features))
    # With few clips, scikit-learn warns that the length scale is at its bound.
    with warnings.catch_warnings(action="ignore"):
        classifier = gaussian_process.GaussianProcessClassifier(gaussian_process.kernels.RBF(1.0))
        estimator = classifier.fit(points.double().numpy(), labels).base_estimator_
    dual_coefficients = torch.tensor(estimator.y_train_ - estimator.pi_)
    predictor = RbfPredictor(points, dual_coefficients, torch.tensor(estimator.kernel_.length_scale))
    detector.save_weights(output_directory, predictor.state_dict(), {POINT_COUNT_KEY: len(points)})
    yield 1.0


class _ClassifierTrainer:
    """Adam on the class-balanced cross-entropy. An epoch takes one random chunk of each segment."""

    def __init__(
        self,
        network: ChunkedClassifier,
        features: Sequence[Tensor],
        labels: Sequence[bool],
        config: ClassifierTrainingConfig,
        seed: int,
        device: torch.device,
    ) -> None:
        self._network = network.to(device)
        self._features = features
        self._labels = torch.tensor(labels, dtype=torch.float32, device=device)
        self._config = config
        self._seed = seed
        self._device = device
        self._optimizer = torch.optim.Adam(network.parameters(), config.learning_rate, fused=True)
        self._steps_per_epoch = math.ceil(len(features) / config.batch_size)
        self.step_count = config.epoch_count * self._steps_per_epoch
        self.components: dict[str, Stateful] = {"network": network, "adam": self._optimizer}
        self.settings: dict[str, Any] = {
            "clips": _compute_dataset_checksum(features, labels),
            "network": _describe_architecture(network),
            "frames": config.chunk_frames,
            "epochs": config.epoch_count,
            "learning_rate": config.learning_rate,
            "batch": config.batch_size,
        }
        # A checkpoint without this key has a constant learning rate.
        if config.schedule != "constant":
            self.settings["schedule"] = config.schedule

    def step(self, index: int, rng: np.random.Generator) -> Metrics:
        segment_indices = self._select_batch(index)
        chunks = torch.stack([self._network.sample_chunk(self._features[i], rng) for i in segment_indices])
        with enable_autocast(self._device, enabled=chunks.shape[1] > 1):
            log_odds = self._network.head(chunks.to(self._device)).float()
        positive_weight = 1 / self._labels.mean() - 1
        loss = binary_cross_entropy_with_logits(log_odds, self._labels[segment_indices], pos_weight=positive_weight)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.param_groups[0]["lr"] = self._compute_learning_rate(index)
        self._optimizer.step()
        return {"cross-entropy": loss.item()}

    def _compute_learning_rate(self, step_index: int) -> float:
        if self._config.schedule == "constant":
            return self._config.learning_rate
        return self._config.learning_rate * (1 + math.cos(math.pi * step_index / self.step_count)) / 2

    def _select_batch(self, step_index: int) -> list[int]:
        epoch, batch_index = divmod(step_index, self._steps_per_epoch)
        order = np.random.default_rng([self._seed, epoch, _SHUFFLE_STREAM_ID]).permutation(len(self._features))
        start = batch_index * self._config.batch_size
        segment_indices: list[int] = order[start : start + self._config.batch_size].tolist()
        return segment_indices


def _compute_dataset_checksum(features: Sequence[Tensor], labels: Sequence[bool]) -> int:
    """Return a CRC-32 of the labels, and of the shape and first value of each tensor. Checkpoints store it."""
    summaries = [(tensor.shape, tensor[0, 0].item()) for tensor in features]
    return zlib.crc32(repr([*summaries, *labels]).encode())


def _describe_architecture(network: ChunkedClassifier) -> str:
    """Return `repr(network)` with the stored class names."""
    description = repr(network)
    for module_class, stored_name in _STORED_CLASS_NAMES.items():
        description = re.sub(rf"\b{module_class.__name__}\b", stored_name, description)
    return description
