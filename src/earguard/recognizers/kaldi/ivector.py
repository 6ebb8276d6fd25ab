"""Kaldi's online i-vector extractor in PyTorch, with the settings that Vosk uses."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from earguard.errors import ModelError
from earguard.recognizers.kaldi.binary_reader import open_kaldi_file, read_matrix_file
from earguard.recognizers.kaldi.config import parse_options, read_options

_SELECTED_GAUSSIAN_COUNT = 5
_MIN_POSTERIOR = 0.025
_POSTERIOR_SCALE = 0.1
_MAX_COUNT = 100
"""Above this total of scaled posteriors, the prior grows with the statistics."""


@dataclass(frozen=True)
class _FeatureConfig:
    """The options of `splice.conf` and `online_cmvn.conf`, with Kaldi's names and defaults. Counts are in frames."""

    left_context: int = 4
    right_context: int = 4
    cmn_window: int = 600
    global_frames: int = 200
    norm_means: bool = True
    norm_vars: bool = False


class IvectorExtractor:
    """The extractor in the `ivector` directory of a Vosk model."""

    def __init__(self, directory: Path) -> None:
        options = read_options(directory / "splice.conf") | read_options(directory / "online_cmvn.conf")
        self._config = parse_options(_FeatureConfig, options)
        if self._config.norm_vars or not self._config.norm_means:
            raise ModelError(f"Kaldi gradients require norm_means=true and norm_vars=false in {directory}")
        self.right_context = self._config.right_context
        global_sums = read_matrix_file(directory / "global_cmvn.stats")[0]
        self._global_mean = torch.tensor(global_sums[:-1] / global_sums[-1], dtype=torch.float32)
        self._lda_matrix = torch.tensor(read_matrix_file(directory / "final.mat"), dtype=torch.float32)
        self._load_ubm(directory / "final.dubm")
        self._load_projections(directory / "final.ie")

    def compute_ivectors(self, features: Tensor, frame_weights: Tensor) -> Tensor:
        """Return one i-vector for each weighting of the frames, shape (clips, weightings, dimensions).

        Kaldi prunes the posteriors of a frame more if its weight is below 1. This does not, so it is exact for weights
        of 0 and 1, and close for weights near 0.

        Args:
            features: MFCCs, shape (clips, frames, coefficients).
            frame_weights: Shape (clips, weightings, frames).
        """
        posteriors, gaussian_indices = self._compute_posteriors(self._apply_lda(self._subtract_online_mean(features)))
        weighted_features = posteriors[..., None] * self._apply_lda(features)[:, :, None]
        frame_terms = weighted_features.flatten(2)[:, :, None] @ self._linear_terms[gaussian_indices].flatten(2, 3)
        linear_term = frame_weights @ frame_terms[:, :, 0]

        dense_posteriors = posteriors.new_zeros(*posteriors.shape[:2], len(self._linear_terms))
        counts = frame_weights @ dense_posteriors.scatter(2, gaussian_indices, posteriors)
        dimension = linear_term.shape[2]
        precision = (counts @ self._quadratic_terms).unflatten(2, (dimension, dimension))

        prior_scale = (counts.sum(2, keepdim=True) / _MAX_COUNT).clamp(min=1)
        identity = torch.eye(dimension)
        prior_mean = self._prior_offset * identity[0]
        solution: Tensor = torch.linalg.solve(
            precision + prior_scale[..., None] * identity, linear_term + prior_scale * prior_mean
        )
        return solution - prior_mean

    def _subtract_online_mean(self, features: Tensor) -> Tensor:
        """Subtract the mean of a trailing window. The global mean fills a part of an incomplete window."""
        window_frames = self._config.cmn_window
        frame_count = features.shape[1]
        centered_features = features - self._global_mean
        cumulative_sums = centered_features.cumsum(1)
        window_sums = cumulative_sums - pad(cumulative_sums, (0, 0, window_frames, 0))[:, :frame_count]
        counts = (torch.arange(1, frame_count + 1) + self._config.global_frames).clamp(max=window_frames)
        return centered_features - window_sums / counts[:, None]

    def _apply_lda(self, features: Tensor) -> Tensor:
        frame_count = features.shape[1]
        offsets = torch.arange(-self._config.left_context, self._config.right_context + 1)
        indices = (torch.arange(frame_count)[:, None] + offsets).clamp(0, frame_count - 1)
        spliced_features = features.index_select(1, indices.flatten()).reshape(len(features), frame_count, -1)
        input_size = spliced_features.shape[2]
        has_bias = self._lda_matrix.shape[1] > input_size
        return linear(spliced_features, self._lda_matrix[:, :input_size], self._lda_matrix[:, -1] if has_bias else None)

    def _compute_posteriors(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scaled posteriors and the indices of the best Gaussians, both of shape (clips, frames, 5)."""
        log_likelihoods = linear(torch.cat([features, features.square()], 2), self._ubm_weight, self._ubm_bias)
        top_log_likelihoods, indices = log_likelihoods.topk(min(_SELECTED_GAUSSIAN_COUNT, len(self._ubm_bias)))
        likelihoods = top_log_likelihoods.softmax(2)
        # Kaldi removes the least likely Gaussian and renormalizes, until that one reaches the minimum.
        likelihoods = likelihoods * (likelihoods >= _MIN_POSTERIOR * likelihoods.cumsum(2))
        return _POSTERIOR_SCALE * likelihoods / likelihoods.sum(2, keepdim=True), indices

    def _load_ubm(self, path: Path) -> None:
        with open_kaldi_file(path) as reader:
            reader.expect_token("<DiagGMM>")
            tensors = {}
            while (token := reader.read_token()) != "</DiagGMM>":
                tensors[token] = torch.tensor(reader.read_tensor(), dtype=torch.float32)
            self._ubm_weight = torch.cat([tensors["<MEANS_INVVARS>"], -0.5 * tensors["<INV_VARS>"]], 1)
            self._ubm_bias = tensors["<GCONSTS>"]

    def _load_projections(self, path: Path) -> None:
        with open_kaldi_file(path) as reader:
            reader.expect_token("<IvectorExtractor>")
            for token in ("<w>", "<w_vec>"):
                reader.expect_token(token)
                reader.read_tensor()
            reader.expect_token("<M>")
            projections = np.stack([reader.read_tensor() for _ in range(reader.read_int())])
            reader.expect_token("<SigmaInv>")
            linear_terms = np.stack([reader.read_tensor() @ projection for projection in projections])
            reader.expect_token("<IvectorOffset>")
            self._prior_offset = reader.read_float()
        self._linear_terms = torch.tensor(linear_terms, dtype=torch.float32)
        self._quadratic_terms = torch.tensor(projections.mT @ linear_terms, dtype=torch.float32).flatten(1)
