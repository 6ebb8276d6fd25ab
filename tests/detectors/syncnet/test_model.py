import numpy as np
import pytest

from earguard.detectors.syncnet.model import VideoEmbeddings, compute_confidence

# The distance between any two different rows is the square root of 2.
AUDIO = np.eye(60, dtype=np.float32)
FRAME_INDICES = np.arange(0, 60, 5)


@pytest.mark.parametrize(
    ("offset_frames", "max_offset_frames", "expected"),
    [(0, 0, 2**0.5), (15, 15, 2**0.5), (-15, 15, 2**0.5), (16, 15, 0), (3, 3, 2**0.5), (4, 3, 0), (-4, 3, 0)],
)
def test_compute_confidence_by_offset(offset_frames, max_offset_frames, expected):
    video = VideoEmbeddings(FRAME_INDICES, AUDIO[(FRAME_INDICES + offset_frames) % len(AUDIO)])
    assert compute_confidence(video, AUDIO, max_offset_frames) == pytest.approx(expected, abs=1e-6)
