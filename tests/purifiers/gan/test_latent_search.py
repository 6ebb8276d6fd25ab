import math

import pytest
import torch

from earguard.purifiers.gan.latent_search import compute_chordal_distance


def test_compute_chordal_distance_known_values():
    distances = compute_chordal_distance(torch.diag(torch.tensor([1e6, 1.0])), torch.zeros(2, 2))
    assert distances.tolist() == pytest.approx([1, math.sqrt(0.5)])
