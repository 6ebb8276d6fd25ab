"""A custom detector and a custom purifier. `earguard bench examples/my-defences.toml` compares them with `window`."""

import numpy as np

from earguard.detectors.base import Evidence
from earguard.text.rates import cer


class Shifted:
    """A detector whose score is the CER between the transcripts with and without the clip's first `samples`."""

    def __init__(self, recognizer, device, *, samples=160):
        self.recognizer = recognizer
        self.shift_samples = samples

    def examine(self, clip, heard, rng):
        """Score `heard`, the recognizer's transcript of `clip`. A higher score is more anomalous."""
        [shifted_transcript] = self.recognizer.transcribe([clip[self.shift_samples :]])
        return Evidence(cer(heard.text, shifted_transcript.text), heard.language)


class Jitter:
    """A purifier that resamples the clip at positions with a random offset of up to half a sample."""

    def purify(self, clip, rng):
        """Return as many samples as `clip` has."""
        positions = np.arange(len(clip))
        offsets = rng.uniform(-0.5, 0.5, len(clip))
        return np.interp(positions + offsets, positions, clip)
