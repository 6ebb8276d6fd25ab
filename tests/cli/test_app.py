import subprocess
import sys
from unittest.mock import Mock

import pytest
from typer.main import get_command

from earguard.cli.app import app
from tests.helpers.audio import SAMPLES_DIRECTORY, WAV2VEC2

SAMPLES = SAMPLES_DIRECTORY
CLEAN_PATH = SAMPLES_DIRECTORY / "clean.wav"


@pytest.mark.slow
def test_help_imports_no_heavy_dependency():
    command = [sys.executable, "-X", "importtime", "-m", "earguard", "--help"]
    process = subprocess.run(command, capture_output=True, text=True)
    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "check" in process.stdout
    assert not imported_modules & {"torch", "transformers", "numpy", "av", "pydantic"}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        pytest.param(["check", SAMPLES, "--transcript", "hello"], "one clip", id="transcript_for_several_clips"),
        pytest.param(["check", SAMPLES, "--detector", "oracle"], "choose from", id="unknown_detector"),
        pytest.param(["check", SAMPLES, "--profile", CLEAN_PATH], "not an earguard profile", id="invalid_profile"),
        pytest.param(
            ["check", SAMPLES, "--asr", SAMPLES], "cannot load the model", id="invalid_model", marks=pytest.mark.slow
        ),
        pytest.param(["check", SAMPLES, "--ray", "local"], "running Ray cluster", id="local_ray_cluster"),
        pytest.param(["check", SAMPLES, "--html", CLEAN_PATH], "report.html", id="html_path_is_audio"),
        pytest.param(
            ["check", CLEAN_PATH, "--transcript", "a", "--asr", "sphinx"], "conflicts", id="transcript_with_asr"
        ),
        pytest.param(["check", SAMPLES, "--format", "srt"], "requires --out", id="format_for_several_clips"),
        pytest.param(["serve", "--wyoming", 0, "--zeroconf"], "non-loopback", id="zeroconf_on_loopback"),
        pytest.param(["check", "-", "-"], "only once", id="repeated_stdin"),
        pytest.param(["calibrate", SAMPLES, "--out", "profile.json"], "at least 99 clips", id="too_few_clips"),
        pytest.param(
            ["calibrate", SAMPLES, "--rate", "0.5", "--out", CLEAN_PATH], "will not be replaced", id="out_is_audio"
        ),
        pytest.param(["attack", SAMPLES, SAMPLES, "--with", "pgd", "--out", "out"], "both be saved", id="same_stem"),
        pytest.param(["attack", SAMPLES, "--with", "pgd", "--out", SAMPLES], "exists", id="output_exists"),
        pytest.param(
            ["attack", SAMPLES, "--with", "pgd", "--out", "out", "--rooms", SAMPLES],
            "does not support --rooms",
            id="unsupported_rooms",
        ),
        pytest.param(
            ["attack", SAMPLES, "--with", "pgd", "--out", "out", "--prefix", CLEAN_PATH],
            "does not support --prefix",
            id="unsupported_prefix",
        ),
    ],
)
def test_invalid_usage_fails_without_output(run_cli, arguments, expected_message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, stdout, stderr = run_cli(*arguments)
    assert status == 2
    assert expected_message in stderr
    assert stdout == ""
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        pytest.param([], "API key", id="http_without_key"),
        pytest.param(["--api-key", "key", "--wyoming", 0], "--open-wyoming", id="wyoming_without_flag"),
    ],
)
def test_serve_rejects_unauthenticated_non_loopback_host(run_cli, arguments, expected_message, monkeypatch):
    create_server_socket = Mock(side_effect=AssertionError("no socket may be opened"))
    monkeypatch.setattr("earguard.cli.serve.create_server_socket", create_server_socket)
    monkeypatch.delenv("EARGUARD_API_KEY", raising=False)
    status, _, stderr = run_cli("serve", "--host", "0.0.0.0", *arguments)
    assert status == 2
    assert expected_message in stderr
    create_server_socket.assert_not_called()


def test_serve_reads_every_option_from_environment(monkeypatch):
    command = get_command(app).commands["serve"]
    variables = {"PORT": "9", "ON_ATTACK": "drop", "ZEROCONF": "true", "CRITICAL_WORDS": "alice,bob", "WORKERS": "3"}
    for name, value in variables.items():
        monkeypatch.setenv(f"EARGUARD_SERVE_{name}", value)
    values = command.make_context("serve", ["--workers", "2"]).params
    assert [parameter.name for parameter in command.params if not parameter.envvar] == []
    assert values["http_port"] == 9
    assert values["attack_action"] == "drop"
    assert values["announces_wyoming"] is True
    assert list(values["critical_words"]) == ["alice,bob"]
    assert values["worker_count"] == 2


@pytest.mark.parametrize(
    "name", ["witness", "window", "mute-prefix", "whisper-tiny", "whisper-small", WAV2VEC2, "--transcript"]
)
def test_list_includes_methods_and_builtin_profiles(run_cli, name):
    _, stdout, _ = run_cli("list")
    assert name in stdout
