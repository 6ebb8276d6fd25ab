import pytest

from tests.helpers.kaldi import write_tiny_model


@pytest.fixture
def model_directory(tmp_path):
    return write_tiny_model(tmp_path)
