"""The wheel without extras, in the environment that `make test` builds for it, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from earguard.text.rates import wer
from tests.helpers.audio import CLEAN_TEXT

ROOT = Path(__file__).parents[1]
BASE_ENVIRONMENT = ROOT / ".venv-base"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not BASE_ENVIRONMENT.exists(), reason="requires the environment that `make test` builds"),
    pytest.mark.skipif(sys.version_info >= (3, 15), reason="the base install has PyTorch on this version of Python"),
]


@pytest.fixture
def run_base_cli(tmp_path):
    shutil.copytree(ROOT / "samples", tmp_path, dirs_exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run_command(*arguments, **variables):
        command = [BASE_ENVIRONMENT / "bin" / "earguard", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True)

    return run_command


def test_base_install_has_no_large_library():
    package_names = {path.name for path in BASE_ENVIRONMENT.glob("lib/*/site-packages/*")}
    assert "onnxruntime" in package_names
    assert package_names.isdisjoint({"scipy", "torch", "transformers"})


def test_check_offline_after_download(run_base_cli, tmp_path):
    assert run_base_cli("download").returncode == 0
    arguments = ["check", "clean.wav", "attacked.wav", "--json", "--html", "report.html", "--jobs", "1"]
    process = run_base_cli(*arguments, HF_HUB_OFFLINE="1")
    clean, attacked = map(json.loads, process.stdout.splitlines())
    assert clean["verdict"] == "clean"
    assert attacked["verdict"] == "attacked"
    assert wer(CLEAN_TEXT, attacked["text"]) <= 0.4
    assert (tmp_path / "report.html").exists()


def test_purify_default_gan(run_base_cli, tmp_path):
    assert run_base_cli("purify", "clean.wav", "--with", "rsd-gan", "--out", "purified").returncode == 0
    assert (tmp_path / "purified" / "clean.wav").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(["attack", "clean.wav", "--with", "cw", "--target", "yes", "--out", "out"], id="attack"),
        pytest.param(["check", "clean.wav", "--asr", "deepspeech:small"], id="engine"),
        pytest.param(["check", "clean.wav", "--device", "cuda"], id="device"),
        pytest.param(["train", "verifier", "clean.wav", "--out", "out"], id="train"),
    ],
)
def test_command_that_needs_pytorch_gives_install_command(run_base_cli, arguments):
    process = run_base_cli(*arguments)
    assert process.returncode == 2
    assert 'pip install ".[torch]"' in process.stderr
