"""Tracking of the level of a recording's main speech, to tell a background from it."""

from earguard.audio.segments import Segment
from earguard.audio.silence_detection import compute_frame_power, compute_sustained_power
from earguard.audio.utterances import QUIET_POWER_RATIO


class SpeechLevelTracker:
    """Holds the power of the loudest speech so far."""

    def __init__(self) -> None:
        self._max_power = 0.0

    def add_speech(self, segment: Segment) -> None:
        self._max_power = max(self._max_power, _compute_power(segment))

    def is_quiet(self, segment: Segment) -> bool:
        """Return whether `segment` is so far below other speech that it may be a background, such as a radio."""
        return segment.is_quiet or _compute_power(segment) < QUIET_POWER_RATIO * self._max_power


def _compute_power(segment: Segment) -> float:
    return compute_sustained_power(compute_frame_power(segment.samples))
