"""The base class of trainable detectors: feature extraction, a scoring network, and its weights file."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from earguard.audio import Audio
from earguard.detectors.base import AdaptiveLoss, Evidence
from earguard.errors import ModelError, UsageError
from earguard.recognizers.base import Recognizer, Transcript
from earguard.tensor_io import load_tensors, save_tensors

WEIGHTS_FILENAME = "detector.safetensors"
_FILE_KIND = "detector"
_SCHEMA_VERSION = 1
_WEIGHTS_DIGEST_LENGTH = 12
_ADAPTIVE_LOSS_WEIGHT = 10.0
_ADAPTIVE_LOSS_MARGIN = 1.0

type NetworkSizes = Mapping[str, int]
"""The integers that determine a network's architecture. The weights file stores them with their keys."""


@runtime_checkable
class DeclaresLogitUse(Protocol):
    """A detector that declares whether it reads `Transcript.logits`, which a cached transcript lacks."""

    reads_logits: bool


def requires_logits(detector: object) -> bool:
    """Return whether a detector, or a detector class, needs transcripts that carry their logits."""
    return isinstance(detector, DeclaresLogitUse) and detector.reads_logits


class TrainableDetector(ABC):
    """A detector whose score is the log-odds of an attack, so its uncalibrated threshold is 0. It restores no text."""

    version = "1"
    reads_logits = True
    """Whether the features depend on the protected model's output, so that the weights are specific to that model."""
    stored_name: ClassVar[str]
    """The identifier of this detector in its weights files."""

    def __init__(self, recognizer: Recognizer | None, device: str | None = None) -> None:
        self.device = device
        self.network: nn.Module = nn.Identity()
        self._recognizer_fingerprint = recognizer.fingerprint if recognizer and self.reads_logits else None

    @abstractmethod
    def compute_features(self, waveform: Tensor, logits: Tensor) -> Tensor:
        """Return differentiable features of shape (frames, feature count)."""

    @abstractmethod
    def create_network(self, sizes: NetworkSizes) -> nn.Module:
        """Return an untrained network that maps the features of one clip to its score."""

    @torch.no_grad()
    def compute_clip_features(self, clip: Audio, transcript: Transcript) -> Tensor:
        """Return the features of one segment on the CPU, without a gradient."""
        if self.reads_logits and transcript.logits is None:
            raise UsageError("this detector requires a recognizer whose transcripts include their logits")
        logits = torch.empty(0) if transcript.logits is None else torch.tensor(transcript.logits)
        return self.compute_features(torch.tensor(clip), logits).cpu()

    @torch.no_grad()
    def examine(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> Evidence:
        score = self.network(self.compute_clip_features(clip, heard))
        return Evidence(float(score), heard.language or "en")

    def create_adaptive_loss(self, target: Transcript, threshold: float) -> AdaptiveLoss:
        def compute_loss(waveform: Tensor, logits: Tensor, rng: np.random.Generator) -> Tensor:
            score = self.network(self.compute_features(waveform, logits.cpu()).cpu())
            return _ADAPTIVE_LOSS_WEIGHT * softplus(score - threshold + _ADAPTIVE_LOSS_MARGIN)

        return compute_loss

    def save_weights(self, output_directory: Path, weights: dict[str, Tensor], sizes: NetworkSizes) -> None:
        """Write `weights`, a state dict for the network that `create_network(sizes)` returns."""
        metadata = {"detector": self.stored_name, "recognizer": self._recognizer_fingerprint, "sizes": dict(sizes)}
        save_tensors(output_directory / WEIGHTS_FILENAME, weights, _FILE_KIND, _SCHEMA_VERSION, metadata)

    def load_weights(self, weights_directory: Path) -> None:
        """Load the network, and append the digest of the weights file to `version`.

        Raises:
            ModelError: The file cannot be read, or was trained for another detector or recognizer.
        """
        path = weights_directory / WEIGHTS_FILENAME
        weights, metadata = load_tensors(path, _FILE_KIND, _SCHEMA_VERSION)
        if metadata["detector"] != self.stored_name:
            raise ModelError(
                f"{weights_directory} contains the weights of another detector: "
                f"{metadata['detector']}, not {self.stored_name}"
            )
        if metadata["recognizer"] != self._recognizer_fingerprint:
            raise ModelError(
                f"{weights_directory} was trained on the logits of another recognizer; train it again for this one"
            )
        self.network = self.create_network(metadata["sizes"]).requires_grad_(False)
        self.network.load_state_dict(weights)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()[:_WEIGHTS_DIGEST_LENGTH]
        self.version = f"{type(self).version}-{digest}"
