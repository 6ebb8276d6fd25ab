import numpy as np
import torch

from earguard.training.gan.mode_collapse import ModeCollapseMonitor


def test_has_collapsed_requires_three_consecutive_low_counts():
    diverse = torch.rand(128, 256, 1, generator=torch.Generator().manual_seed(0))
    single = diverse[:1]
    monitor = ModeCollapseMonitor(diverse, np.random.default_rng(0))
    history = []
    for generated in (diverse, single, single, diverse, single, single, single):
        monitor.update(generated)
        history.append(monitor.has_collapsed)
    assert history == [False] * 6 + [True]
    assert monitor.max_mode_count > 50
