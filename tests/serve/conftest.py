import pytest

from earguard import Guard
from tests.helpers.audio import CLEAN_TEXT
from tests.helpers.servers import run_mock_recognizer, run_server


@pytest.fixture(scope="module")
def server(whisper_base_guard):
    """A server with the default options, which protects whisper-base."""
    with run_server(whisper_base_guard) as client:
        yield client


@pytest.fixture
def mock_recognizer():
    with run_mock_recognizer("openai", CLEAN_TEXT) as recognizer:
        yield recognizer


@pytest.fixture
def proxy_guard(mock_recognizer):
    """A guard that protects `mock_recognizer`."""
    return Guard(mock_recognizer.asr)
