import sys

import pytest
from hypothesis import settings

import earguard
from earguard.recognizers.loading import load_recognizer
from tests.helpers.audio import WAV2VEC2, WHISPER_BASE, WHISPER_TINY
from tests.helpers.inference_cache import install_inference_cache

MODEL_FIXTURES = {"deepspeech", "sphinx", "whisper_tiny", "whisper_base", "wav2vec2"}

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_xdist_setupnodes(config):
    """Download each model once, before the workers can race for it."""
    if config.getoption("markexpr") != "not slow":
        for name in (WHISPER_TINY, f"{WHISPER_TINY}.en", WHISPER_BASE, WAV2VEC2):
            load_recognizer(name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if MODEL_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="session")
def _fixed_secret_key():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARGUARD_KEY", "a key for the tests alone")
        yield


@pytest.fixture(autouse=True)
def _inference_cache(request):
    if not request.node.get_closest_marker("slow") or request.node.get_closest_marker("uncached"):
        yield
        return
    with pytest.MonkeyPatch.context() as patch:
        install_inference_cache(patch)
        yield


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Return a function that runs the CLI in this process, and returns its exit status, stdout and stderr."""
    from earguard.cli.app import main

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["earguard", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capsys.readouterr()

    return run_command


@pytest.fixture(scope="session")
def deepspeech():
    return load_recognizer("deepspeech:small")


@pytest.fixture(scope="session")
def sphinx():
    return load_recognizer("sphinx")


@pytest.fixture(scope="session")
def whisper_tiny():
    return load_recognizer(WHISPER_TINY)


@pytest.fixture(scope="session")
def whisper_base():
    return load_recognizer(WHISPER_BASE)


@pytest.fixture(scope="session")
def wav2vec2():
    return load_recognizer(WAV2VEC2)


@pytest.fixture(scope="session")
def whisper_base_guard(whisper_base):
    return earguard.Guard(whisper_base)


@pytest.fixture(scope="session")
def whisper_tiny_guard(whisper_tiny):
    return earguard.Guard(whisper_tiny)


@pytest.fixture(scope="session")
def wav2vec2_guard(wav2vec2):
    return earguard.Guard(wav2vec2)
