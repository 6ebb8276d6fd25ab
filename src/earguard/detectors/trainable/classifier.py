"""The base class of detectors whose network is trained by gradient descent."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from earguard.detectors.trainable.base import NetworkSizes, TrainableDetector
from earguard.detectors.trainable.heads import ChunkedClassifier, Standardizer
from earguard.recognizers.base import Recognizer

_CHUNK_FRAMES_KEY = "frames"
_FEATURE_COUNT_KEY = "width"
_STANDARDIZE_KEY = "standardize"
"""It is stored only if it differs from the detector's default."""

LearningRateSchedule = Literal["constant", "cosine"]


@dataclass(frozen=True, kw_only=True)
class ClassifierTrainingConfig:
    """The hyperparameters of a classifier."""

    chunk_frames: int
    """The number of frames that the head takes."""
    epoch_count: int = 10
    learning_rate: float = 1e-5
    batch_size: int = 8
    schedule: LearningRateSchedule = "constant"
    """`cosine` decays the learning rate to 0 over the run."""
    standardizes_features: bool = False
    """Whether the head takes z-scores, with the moments of the training frames."""


class ClassifierDetector(TrainableDetector):
    """A detector that applies a classifier head to chunks of its features.

    The options `frames`, `epochs`, `learning_rate`, `batch`, `schedule` and `standardize` override the fields of
    `default_config`.
    """

    default_config: ClassVar[ClassifierTrainingConfig]
    pads_left: ClassVar[bool] = False
    """An LSTM head needs this, because trailing padding would erase the state that it outputs at the last frame."""

    def __init__(
        self,
        recognizer: Recognizer | None,
        device: str | None = None,
        *,
        frames: Annotated[int, Field(ge=1, le=1500)] | None = None,
        epochs: PositiveInt | None = None,
        learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None,
        batch: PositiveInt | None = None,
        schedule: LearningRateSchedule | None = None,
        standardize: bool | None = None,
    ) -> None:
        super().__init__(recognizer, device)
        self.config = ClassifierTrainingConfig(
            chunk_frames=frames or self.default_config.chunk_frames,
            epoch_count=epochs or self.default_config.epoch_count,
            learning_rate=learning_rate or self.default_config.learning_rate,
            batch_size=batch or self.default_config.batch_size,
            schedule=schedule or self.default_config.schedule,
            standardizes_features=self.default_config.standardizes_features if standardize is None else standardize,
        )
        self.prepare_feature_extraction(recognizer)

    @abstractmethod
    def prepare_feature_extraction(self, recognizer: Recognizer | None) -> None:
        """Load what `compute_features` needs, or raise `UsageError` if `recognizer` is unsuitable."""

    @abstractmethod
    def create_head(self, chunk_frames: int, feature_count: int) -> nn.Module:
        """Return an untrained head for chunks of shape (chunks, chunk_frames, feature_count)."""

    def get_network_sizes(self, feature_count: int) -> NetworkSizes:
        sizes = {_CHUNK_FRAMES_KEY: self.config.chunk_frames, _FEATURE_COUNT_KEY: feature_count}
        if self.config.standardizes_features != self.default_config.standardizes_features:
            sizes[_STANDARDIZE_KEY] = int(self.config.standardizes_features)
        return sizes

    def create_network(self, sizes: NetworkSizes) -> ChunkedClassifier:
        chunk_frames = sizes[_CHUNK_FRAMES_KEY]
        feature_count = sizes[_FEATURE_COUNT_KEY]
        head = self.create_head(chunk_frames, feature_count)
        if sizes.get(_STANDARDIZE_KEY, self.default_config.standardizes_features):
            head = nn.Sequential(Standardizer(feature_count), head)
        return ChunkedClassifier(head, chunk_frames, pads_left=self.pads_left)

    def initialize_buffers(self, network: ChunkedClassifier, features: Sequence[Tensor]) -> None:
        """Set the state of `network` that depends on the training `features` and has no gradient."""
        if self.config.standardizes_features:
            standardizer = Standardizer.from_samples(torch.cat(list(features)))
            network.get_submodule("head.0").load_state_dict(standardizer.state_dict())
