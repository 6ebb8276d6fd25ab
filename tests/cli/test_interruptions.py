"""Commands that are interrupted by a full disk or a signal."""

import resource
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import encode_wav
from tests.helpers.audio import CLEAN_AUDIO, DATA_DIRECTORY, SAMPLES_DIRECTORY
from tests.helpers.commands import CLI_COMMAND
from tests.helpers.servers import wait_until

pytestmark = pytest.mark.slow

CLEAN_PATH = SAMPLES_DIRECTORY / "clean.wav"
OTHER_PATH = DATA_DIRECTORY / "austen-0930.flac"
ASR_OPTION = ["--asr", "deepspeech:small"]
MAX_FILE_BYTES = 100


@contextmanager
def simulate_full_disk():
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    _, hard_limit = original_limits
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def list_files(directory):
    return [path.name for path in directory.rglob("*") if path.is_file()]


def restore_sigint_handler():
    """Undo the ignoring of SIGINT that a process inherits if the tests run as a background job."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.mark.parametrize(
    "arguments",
    [
        ["purify", CLEAN_PATH, "--with", "floor", "--out"],
        ["check", CLEAN_PATH, *ASR_OPTION, "--detector", "window", "--html"],
        ["calibrate", CLEAN_PATH, OTHER_PATH, *ASR_OPTION, "--detector", "window", "--rate", 0.34, "--out"],
        ["attack", CLEAN_PATH, *ASR_OPTION, "--with", "pgd", "--out"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_full_disk_is_error_without_partial_files(run_cli, tmp_path, arguments):
    with simulate_full_disk():
        status, stdout, stderr = run_cli(*arguments, tmp_path / "out.html")
    assert status == 2
    assert "too large" in stdout + stderr
    assert list_files(tmp_path) == []


@pytest.mark.parametrize(
    ("signal_number", "worker_count"),
    [pytest.param(signal.SIGINT, 2, id="sigint_with_workers"), pytest.param(signal.SIGTERM, 1, id="sigterm")],
)
def test_signal_exits_with_signal_status_without_partial_files(tmp_path, signal_number, worker_count):
    long_wav = encode_wav(np.resize(CLEAN_AUDIO, 600 * SAMPLE_RATE))
    (tmp_path / "a.wav").write_bytes(long_wav)
    (tmp_path / "b.wav").write_bytes(long_wav)
    command = [*CLI_COMMAND, "purify", "a.wav", "b.wav", "--with", "mrca", "--out", "out", "--jobs", str(worker_count)]
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=restore_sigint_handler) as process:
        wait_until(lambda: any(name.endswith(".part") for name in list_files(tmp_path / "out")))
        process.send_signal(signal_number)
        assert process.wait(60) == 128 + signal_number
    assert not any((tmp_path / "out").iterdir())


def test_sigterm_in_callback_that_discards_exceptions(run_cli, monkeypatch):
    class SignalingFinalizer:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def run_command():
        SignalingFinalizer()
        wait_until(lambda: False)

    monkeypatch.setattr("earguard.cli.app.app", run_command)
    assert run_cli()[0] == 128 + signal.SIGTERM
