"""The published checkpoint on GRID clips. benchmarks/syncnet.toml describes the two environment variables."""

import av
import pytest

from earguard import Guard, Verdict, calibrate
from earguard.audio.windows import read
from tests.helpers.video import mux_video

pytestmark = pytest.mark.slow

TRANSCRIPT = "bin blue at f two now"


def test_check_grid_clip(published_weights_directory, grid_directory):
    spec = f"syncnet:{published_weights_directory}"
    path = grid_directory / "s1" / "bbaf2n.mpg"
    profile = calibrate(Guard(detector=spec), [path], rate=0.5, transcripts=[TRANSCRIPT])
    guard = Guard(detector=spec, profile=profile)
    with av.open(path) as container:
        images = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]
    original = guard.check(path, transcript=TRANSCRIPT)
    replaced = guard.check(mux_video(images, read(grid_directory / "s1" / "swwv9a.mpg")), transcript=TRANSCRIPT)
    assert original.verdict is Verdict.CLEAN
    assert original.score < -4
    assert replaced.score > original.score + 1
