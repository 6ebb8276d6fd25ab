import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from earguard.cli.output import ProgressReporter
from earguard.errors import AudioError

PROGRESS_SCRIPT = """
from earguard.cli.output import ProgressReporter
with ProgressReporter("Checking", 2) as reporter:
    reporter.advance_progress()
"""


@pytest.mark.slow
def test_reporter_shows_progress_bar_on_terminal():
    controller_fd, terminal_fd = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run([sys.executable, "-c", PROGRESS_SCRIPT], stderr=terminal_fd, env=environment, check=True)
    os.close(terminal_fd)
    output = b""
    with suppress(OSError):  # Linux reports the end of a pseudo-terminal's output as EIO.
        while chunk := os.read(controller_fd, 4096):
            output += chunk
    os.close(controller_fd)
    assert b"Checking" in output
    assert b"1/2" in output


def test_reporter_redirects_other_prints_to_stderr(capsys):
    with ProgressReporter("Checking", 1, json_output=True) as reporter:
        print("plug-in output")
        reporter.print_result({"path": "a.wav"}, "CLEAN", "green", {})
    stdout, stderr = capsys.readouterr()
    assert stdout == '{"schema": 1, "path": "a.wav"}\n'
    assert stderr == "plug-in output\n"


def test_reporter_restores_stdout_after_exception():
    original_stdout = sys.stdout
    with pytest.raises(AudioError), ProgressReporter("Checking", 1):
        raise AudioError
    assert sys.stdout is original_stdout


def test_reporter_escapes_control_characters(capsys):
    with ProgressReporter("Checking", 1) as reporter:
        reporter.print_result({"path": "a\n.wav"}, "CLEAN", "green", {"said": "a\u202eb\x9b é 我"})
    assert capsys.readouterr().out == "a\\n.wav  CLEAN\n  said   a\\u202eb\\x9b é 我\n"
