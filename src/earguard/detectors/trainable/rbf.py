"""A Gaussian process classifier over two statistics of the logits."""

import torch
from torch import Tensor, nn

from earguard.backends.pytorch.state_keys import register_stored_names
from earguard.detectors.base import require_recognizer
from earguard.detectors.trainable.base import NetworkSizes, TrainableDetector
from earguard.recognizers.base import Recognizer
from earguard.recognizers.capabilities import require_frame_logits

POINT_COUNT_KEY = "count"
"""The key of the number of training points in `NetworkSizes`."""

_FEATURE_COUNT = 2


class LogitRbf(TrainableDetector):
    """A classifier of the median maximum logit and the median distance between consecutive frames, with an RBF kernel.

    It is the baseline of the paper on detecting Carlini and Wagner's attack from DeepSpeech's logits: scikit-learn's
    `GaussianProcessClassifier` with its defaults. The score is the latent mean, whose sign is the predicted class.
    """

    stored_name = "LogitRbf"

    def __init__(self, recognizer: Recognizer | None, device: str | None = None) -> None:
        require_frame_logits(require_recognizer(recognizer), "a logit detector")
        super().__init__(recognizer, device)

    def compute_features(self, waveform: Tensor, logits: Tensor) -> Tensor:
        frame_distances = logits.diff(dim=0).norm(dim=1) if len(logits) > 1 else torch.zeros(1)
        return torch.stack([logits.amax(1).median(), frame_distances.median()])[None]

    def create_network(self, sizes: NetworkSizes) -> nn.Module:
        point_count = sizes[POINT_COUNT_KEY]
        return RbfPredictor(torch.zeros(point_count, _FEATURE_COUNT), torch.zeros(point_count), torch.zeros(()))


class RbfPredictor(nn.Module):
    """The posterior mean of a Gaussian process with an RBF kernel.

    Args:
        training_points: Shape (points, 2).
        dual_coefficients: The weight of each training point's kernel, shape (points,).
        length_scale: The kernel's length scale, a scalar.
    """

    def __init__(self, training_points: Tensor, dual_coefficients: Tensor, length_scale: Tensor) -> None:
        super().__init__()
        self.training_points = nn.Buffer(training_points)
        self.dual_coefficients = nn.Buffer(dual_coefficients)
        self.length_scale = nn.Buffer(length_scale)
        register_stored_names(
            self, {"training_points": "points", "dual_coefficients": "weights", "length_scale": "size"}
        )

    def forward(self, point: Tensor) -> Tensor:
        squared_distances = ((point - self.training_points) / self.length_scale).square().sum(1)
        return (squared_distances / -2).exp() @ self.dual_coefficients
