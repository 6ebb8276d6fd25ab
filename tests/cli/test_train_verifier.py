import pytest
import torch

from earguard.audio.wav import encode_wav
from earguard.verifier import DEFAULT_WEIGHTS_PATH, WEIGHTS_FILENAME
from earguard.verifier.weights import load_weights
from tests.helpers.audio import CLEAN_AUDIO


@pytest.fixture
def speech_directory(tmp_path):
    directory = tmp_path / "speech"
    directory.mkdir()
    (directory / "clip.wav").write_bytes(encode_wav(CLEAN_AUDIO))
    return directory


@pytest.mark.slow
def test_train_verifier_fine_tunes_shipped_weights(run_cli, speech_directory, tmp_path):
    output_directory = tmp_path / "run"
    options = ["--steps", 1, "--batch", 2, "--attack-steps", 1, "--device", "cpu", "--noise", speech_directory]
    status, _, stderr = run_cli("train", "verifier", speech_directory, "--out", output_directory, *options)
    assert status == 0
    assert str(output_directory / WEIGHTS_FILENAME) in stderr.replace("\n", "")
    assert any((output_directory / "curves").iterdir())
    trained_weight = load_weights(output_directory)["conv1.weight"]
    shipped_weight = load_weights(DEFAULT_WEIGHTS_PATH)["conv1.weight"]
    assert not torch.equal(trained_weight, shipped_weight.half().float())
    torch.testing.assert_close(trained_weight, shipped_weight, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--weight", 1, "--weight", 2], "got 2 values"),
        (["--weight", 0], "--weight must be positive"),
        (["--learning-rate", "nan"], "--learning-rate must be positive"),
        pytest.param(["--language", "elvish"], "does not support the language", marks=pytest.mark.slow),
        pytest.param(["--start", "missing.safetensors"], "cannot read", marks=pytest.mark.slow),
    ],
    ids=["weight-count", "zero-weight", "nan-learning-rate", "unknown-language", "missing-start"],
)
def test_train_verifier_rejects_invalid_option(run_cli, speech_directory, tmp_path, options, expected_message):
    status, _, stderr = run_cli("train", "verifier", speech_directory, "--out", tmp_path / "run", *options)
    assert status != 0
    assert expected_message in stderr
