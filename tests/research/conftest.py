import pytest

from tests.helpers.notebook import run_cell

# The recognizer outputs "loud" or "quiet", so that a change of level is an attack, and normalization is a defense.
NOTEBOOK_CELL = """
import numpy as np

from earguard.attacks.base import TARGETED
from earguard.detectors.base import Evidence

GAIN = 10
LEVEL_SCALE = 1

def transcribe_level(clip):
    return "loud" if clip.std() > 0.25 else "quiet"

def amplify(task):
    return GAIN * task.carrier

class Amplifier:
    goals = TARGETED

    def __init__(self, recognizer, budget, *, gain=10):
        self.gain = gain

    def attempts(self, task, rng):
        yield self.gain * task.carrier

def normalize(clip):
    return 0.05 * clip / clip.std()

def measure_level(clip, heard):
    return LEVEL_SCALE * clip.std()

class LevelDetector:
    def __init__(self, recognizer, device, *, scale=1):
        self.scale = scale

    def examine(self, clip, heard, rng):
        return Evidence(self.scale * float(clip.std()), heard.language)
"""


@pytest.fixture
def notebook():
    """The variables of a notebook that defines a recognizer, attacks and defenses."""
    return run_cell(NOTEBOOK_CELL)
