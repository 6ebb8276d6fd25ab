"""Clustering of patches, for the classes of a conditional GAN and for the detection of mode collapse."""

import warnings

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn

from earguard.backends.pytorch.state_keys import register_stored_names
from earguard.purifiers.gan.model import find_nearest_centroids

_CLUSTER_COUNT = 64
_LOW_COVERAGE_FRACTION = 0.25
_COLLAPSE_CHECK_COUNT = 3


def fit_centroids(patches: Tensor, cluster_count: int, rng: np.random.Generator) -> Tensor:
    """Cluster the mean spectra of `patches` by k-means, and return centroids of shape (cluster_count, bins)."""
    mean_spectra = patches.mean(2).cpu().numpy()
    # With little audio, SciPy warns about empty clusters.
    with warnings.catch_warnings(action="ignore"):
        centroids, _ = kmeans2(mean_spectra, cluster_count, minit="points", seed=rng)
    return torch.tensor(centroids)


class ModeCollapseMonitor(nn.Module):
    """A counter of the clusters of real patches that generated patches fall into.

    It is a module so that checkpoints include its state.
    """

    def __init__(self, real_patches: Tensor, rng: np.random.Generator) -> None:
        super().__init__()
        self.centroids = nn.Buffer(fit_centroids(real_patches, _CLUSTER_COUNT, rng))
        self.mode_count = nn.Buffer(torch.tensor(0))
        self.max_mode_count = nn.Buffer(torch.tensor(0))
        self.consecutive_low_count = nn.Buffer(torch.tensor(0))
        stored_names = {
            "centroids": "centres",
            "mode_count": "latest",
            "max_mode_count": "most",
            "consecutive_low_count": "poor_checks",
        }
        register_stored_names(self, stored_names)

    @property
    def has_collapsed(self) -> bool:
        """Whether the mode count was below a quarter of its maximum in three consecutive updates."""
        return bool(self.consecutive_low_count >= _COLLAPSE_CHECK_COUNT)

    def update(self, generated_patches: Tensor) -> None:
        self.mode_count.fill_(len(find_nearest_centroids(generated_patches, self.centroids).unique()))
        self.max_mode_count.clamp_(min=self.mode_count)
        if self.mode_count < _LOW_COVERAGE_FRACTION * self.max_mode_count:
            self.consecutive_low_count.add_(1)
        else:
            self.consecutive_low_count.zero_()
