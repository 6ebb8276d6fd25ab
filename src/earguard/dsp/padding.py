"""Zero padding of clips."""

import numpy as np

from earguard.audio import Audio


def pad_left(samples: Audio, length: int) -> Audio:
    """Prepend zeros up to `length`, which aligns a clip with a copy that has an adversarial prefix.

    Raises:
        ValueError: If `length` is less than `len(samples)`.
    """
    return np.pad(samples, (length - len(samples), 0))
