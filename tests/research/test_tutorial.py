"""Runs the tutorial in a real Jupyter kernel."""

import ast
import csv
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from earguard.text.rates import cer
from tests.helpers.audio import SAMPLES_DIRECTORY

TUTORIAL_PATH = Path(__file__).parents[2] / "examples" / "tutorial.ipynb"
TARGET = "open the door"
MAX_PRINTED_LENGTH = 1500
KERNEL_TIMEOUT_S = 300

# A class in a kernel has no source file. Its name must resolve to the latest definition.
REDEFINITION_CELL = """
from earguard.detectors.base import Evidence

scores = []
for value in (1, 2):
    class Constant:
        def __init__(self, recognizer, device): pass
        def examine(self, clip, heard, rng): return Evidence(value, "en")

    guard = earguard.Guard(recognizer, detector="python:__main__:Constant")
    profile = earguard.calibrate(guard, [CLIP], rate=0.5)
    scores.append((profile.scores[0], profile.subject.detector_version))
scores
"""


def get_output(notebook, last_line):
    """Return the MIME bundle of the cell that ends with the expression `last_line`."""
    [cell] = [cell for cell in notebook.cells if cell.source.splitlines()[-1] == last_line]
    [output] = [output for output in cell.outputs if output.output_type == "execute_result"]
    return output.data


def get_value(notebook, last_line):
    return ast.literal_eval(get_output(notebook, last_line)["text/plain"])


@pytest.mark.slow
def test_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    (tmp_path / "samples").symlink_to(SAMPLES_DIRECTORY)
    working_directory = tmp_path / "examples"
    working_directory.mkdir()
    notebook = nbformat.read(TUTORIAL_PATH, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(REDEFINITION_CELL))

    NotebookClient(notebook, timeout=KERNEL_TIMEOUT_S, resources={"metadata": {"path": working_directory}}).execute()

    for name in ("example", "adaptive_example"):
        assert "succeeded" in get_output(notebook, name)["text/plain"]
        assert get_output(notebook, name)["text/html"].count("<audio") == 2
    assert cer(TARGET, get_value(notebook, "purified_text")) > 0.2
    assert cer(TARGET, get_value(notebook, "adaptive_text")) < 0.2
    assert len(get_output(notebook, "report")["text/plain"]) < MAX_PRINTED_LENGTH
    with (working_directory / "runs/tutorial/detection.csv").open() as file:
        assert [row["Defence"] for row in csv.DictReader(file)] == ["requantize", "window", "decoy"]
    (first_score, first_version), (second_score, second_version) = get_value(notebook, "scores")
    assert [first_score, second_score] == [1, 2]
    assert first_version != second_version
