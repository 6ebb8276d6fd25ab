"""Plug-ins that the tests load with the `python:` prefix."""

from earguard.detectors.base import Evidence

MODULE_PREFIX = f"python:{__name__}"
recorded_clips = []


def transcribe_as_command(samples):
    """Act as a black-box recognizer that an attack has made output a command."""
    return "Open the front door."


class DurationDetector:
    """A detector whose score is the duration in seconds, so that its results are exact on every CPU."""

    version = "1"

    def __init__(self, recognizer, device, *, sample_rate=16_000):
        self._sample_rate = sample_rate

    def examine(self, clip, heard, rng):
        return Evidence(len(clip) / self._sample_rate, "en")


class RecordingPurifier:
    """An identity purifier that appends each input to `recorded_clips`. It deliberately has no `version`."""

    def purify(self, clip, rng):
        recorded_clips.append(clip.copy())
        return clip
