"""A `python:` recognizer that wraps deepspeech:small, records each calling process, and can be blocked."""

import os
import time
from functools import cache
from pathlib import Path

from earguard.recognizers.loading import load_recognizer

SPY_RECOGNIZER = "python:tests.helpers.spy_recognizer:transcribe"


@cache
def _load_model():
    return load_recognizer("deepspeech:small")


def transcribe(clip):
    """Create `seen-LENGTH-PID` in $SPY_DIRECTORY, and block while `hold-LENGTH` exists there."""
    print("output that must not reach the results")
    spy_directory = Path(os.environ["SPY_DIRECTORY"])
    (spy_directory / f"seen-{len(clip)}-{os.getpid()}").touch()
    while (spy_directory / f"hold-{len(clip)}").exists():
        time.sleep(0.05)
    return _load_model().transcribe([clip])[0].text
