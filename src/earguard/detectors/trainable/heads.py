"""The classifier networks. A head maps chunks of shape (chunks, frames, features) to log-odds of shape (chunks,).

Checkpoints store the `repr` of a network, which includes the attribute names of its submodules.
"""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from earguard.backends.pytorch.state_keys import register_stored_names

_STD_EPSILON = 1e-4


class Standardizer(nn.Module):
    """A layer that converts each feature to a z-score."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(feature_count))
        self.std = nn.Buffer(torch.ones(feature_count))
        register_stored_names(self, {"std": "deviation"})

    @staticmethod
    def from_samples(samples: Tensor) -> Standardizer:
        """Return a layer with the moments of `samples`, shape (samples, features)."""
        standardizer = Standardizer(samples.shape[1])
        standardizer.mean.copy_(samples.mean(0))
        standardizer.std.copy_(samples.std(0, correction=0) + _STD_EPSILON)
        return standardizer

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std


class MlpHead(nn.Sequential):
    """A multilayer perceptron over a flattened chunk. Without `hidden_sizes`, it is a linear classifier."""

    def __init__(self, input_size: int, *hidden_sizes: int) -> None:
        layer_sizes = (input_size, *hidden_sizes)
        layers: list[nn.Module] = [nn.Flatten()]
        for in_features, out_features in pairwise(layer_sizes):
            layers += [nn.Linear(in_features, out_features), nn.ReLU()]
        super().__init__(*layers, nn.Linear(layer_sizes[-1], 1), nn.Flatten(0))


class LstmHead(nn.Module):
    """An LSTM with a linear classifier on its output for the last frame."""

    def __init__(self, feature_count: int, layer_count: int, hidden_size: int = 512) -> None:
        super().__init__()
        self.lstm = nn.LSTM(feature_count, hidden_size, layer_count, batch_first=True)
        self.decoder = nn.Linear(hidden_size, 1)

    def forward(self, chunks: Tensor) -> Tensor:
        outputs, _ = self.lstm(chunks)
        log_odds: Tensor = self.decoder(outputs[:, -1])[:, 0]
        return log_odds


class ChunkedClassifier(nn.Module):
    """A classifier for clips of any length: the mean log-odds of evenly spaced chunks that cover the clip.

    Args:
        head: The classifier of one chunk.
        chunk_frames: The number of frames that `head` takes.
        pads_left: Whether a short clip is padded at its start instead of its end.
    """

    def __init__(self, head: nn.Module, chunk_frames: int, *, pads_left: bool) -> None:
        super().__init__()
        self.head = head
        self._chunk_frames = chunk_frames
        self._pads_left = pads_left

    def forward(self, features: Tensor) -> Tensor:
        chunk_count = max(1, math.ceil(len(features) / self._chunk_frames))
        starts = np.linspace(0, self._get_max_start(features), chunk_count)
        chunks = torch.stack([self._extract_chunk(features, round(start)) for start in starts])
        log_odds: Tensor = self.head(chunks)
        return log_odds.mean()

    def sample_chunk(self, features: Tensor, rng: np.random.Generator) -> Tensor:
        """Return one chunk at a uniformly random offset."""
        return self._extract_chunk(features, int(rng.integers(self._get_max_start(features) + 1)))

    def _get_max_start(self, features: Tensor) -> int:
        return max(0, len(features) - self._chunk_frames)

    def _extract_chunk(self, features: Tensor, start: int) -> Tensor:
        chunk = features[start : start + self._chunk_frames]
        padding_frames = self._chunk_frames - len(chunk)
        return pad(chunk, (0, 0, padding_frames, 0) if self._pads_left else (0, 0, 0, padding_frames))
