import sys

import numpy as np
import pytest

from earguard.errors import ModelError
from earguard.recognizers.loading import load_recognizer

USER_MODULE_SOURCE = """
from earguard.recognizers.base import Transcript

def count_and_zero_samples(clip):
    clip[:] = 0
    return f" {len(clip)} samples "

def return_none(clip):
    return None

class ConstantRecognizer:
    name = "constant"
    fingerprint = "constant"
    language = "de"

    def transcribe(self, clips):
        return [Transcript("Hallo", "de") for clip in clips]

number = 3
"""


@pytest.fixture(autouse=True)
def _write_user_module(tmp_path, monkeypatch):
    (tmp_path / "my_engine.py").write_text(USER_MODULE_SOURCE)
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("my_engine", None)


@pytest.fixture
def clip():
    return np.ones(5, np.float32)


def transcribe_with_user_object(object_name, clip):
    return load_recognizer(f"python:my_engine:{object_name}").transcribe([clip])[0].text


def test_python_engine_function(clip):
    assert transcribe_with_user_object("count_and_zero_samples", clip) == "5 samples"


def test_python_engine_function_cannot_modify_clip(clip):
    transcribe_with_user_object("count_and_zero_samples", clip)
    assert clip.all()


def test_python_engine_class(clip):
    assert transcribe_with_user_object("ConstantRecognizer", clip) == "Hallo"


def test_python_engine_restores_import_path(clip):
    expected = list(sys.path)
    transcribe_with_user_object("count_and_zero_samples", clip)
    assert sys.path == expected


@pytest.mark.parametrize(
    ("object_name", "expected_message"),
    [
        pytest.param("return_none", "returned NoneType; expected str", id="wrong_return_type"),
        pytest.param("number", "neither a recognizer nor a function", id="not_callable"),
        pytest.param("undefined", "cannot import", id="undefined"),
    ],
)
def test_python_engine_invalid_object(clip, object_name, expected_message):
    with pytest.raises(ModelError, match=expected_message):
        transcribe_with_user_object(object_name, clip)
