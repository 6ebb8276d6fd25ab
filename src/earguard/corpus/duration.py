"""A fast test of a file's duration."""

import av

from earguard.audio.container import OPEN_OPTIONS, decode_tracks
from earguard.errors import EarguardError


def is_longer_than(path: str, duration_s: float) -> bool:
    """Return whether a track of the file exceeds `duration_s`. An unreadable file does not; its check reports that."""
    try:
        with open(path, "rb") as file:
            with av.open(file, "r", **OPEN_OPTIONS) as container:
                declared_s = (container.duration or 0) / av.time_base
            # The header's duration can be an estimate from the bit rate, so decoding confirms it.
            return declared_s > duration_s and any(
                sum(block.duration_s for block in track) > duration_s for track in decode_tracks(file)
            )
    except OSError, ValueError, av.FFmpegError, EarguardError:
        return False
