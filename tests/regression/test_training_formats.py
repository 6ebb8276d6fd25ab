"""The weights and checkpoints of `earguard train`.

A checkpoint is resumed only if its settings and its tensors match, so both are pinned for each trainer.
"""

import hashlib
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from tests.regression.audio import DATA_DIRECTORY
from tests.regression.snapshots import assert_matches_snapshot, describe_structure, describe_tensor_file

pytestmark = pytest.mark.slow

CHECKPOINT_NAME = "checkpoint.safetensors"
CHECKPOINT_SAMPLE = DATA_DIRECTORY / "checkpoint-format-1"
DETECTOR_SPECS = (
    "distriblock:epochs=1",
    "distriblock-gaussian",
    "logit-rbf",
    "logit-linear:epochs=1",
    "logit-mlp:epochs=1,frames=2",
    "logit-lstm:epochs=1,frames=2",
    "wav2vec-linear:epochs=1",
    "wav2vec-lstm:epochs=1,frames=2",
)


def describe_safetensors_files(directory):
    return {path.name: describe_tensor_file(path) for path in sorted(directory.glob("*.safetensors"))}


@pytest.fixture
def train_deepspeech(run_cli, excerpt_directory, tmp_path):
    """Return a function that trains a four-unit DeepSpeech model into `tmp_path`."""

    def train():
        arguments = ["--out", tmp_path, "--steps", 1, "--width", 4, "--batch", 2, "--device", "cpu"]
        exit_status, _, stderr = run_cli("train", "deepspeech", excerpt_directory / "dev-read.jsonl", *arguments)
        assert exit_status == 0, stderr

    return train


@pytest.mark.parametrize("spec", DETECTOR_SPECS, ids=lambda spec: spec.partition(":")[0])
def test_train_detector_files(run_cli, excerpt_directory, tmp_path, spec):
    arguments = ["--benign", excerpt_directory / "dev-read.jsonl", "--attacked", excerpt_directory / "first.wav"]
    arguments += ["--asr", "deepspeech:small", "--rate", 0.5, "--out", tmp_path]
    exit_status, _, stderr = run_cli("train", "detector", "--with", spec, *arguments)
    assert exit_status == 0, stderr

    files = describe_safetensors_files(tmp_path)
    if CHECKPOINT_NAME in files:
        # This checksum covers float features, whose last bits differ between CPUs.
        settings = files[CHECKPOINT_NAME]["record"]["settings"]
        settings["clips"] = describe_structure(settings["clips"])
    assert_matches_snapshot("training_formats", f"detector {spec}", files)

    subject = json.loads((tmp_path / "profile.json").read_text())["subject"]
    weights_hash = hashlib.sha256((tmp_path / "detector.safetensors").read_bytes()).hexdigest()
    assert subject["detector"] == spec.partition(":")[0]
    assert subject["detector_version"] == f"1-{weights_hash[:12]}"


def test_train_deepspeech_files(train_deepspeech, tmp_path):
    train_deepspeech()
    assert describe_safetensors_files(tmp_path) == describe_safetensors_files(CHECKPOINT_SAMPLE)


def test_deepspeech_checkpoint_format_1_resumes(train_deepspeech, tmp_path):
    checkpoint_path = tmp_path / CHECKPOINT_NAME
    shutil.copy2(CHECKPOINT_SAMPLE / CHECKPOINT_NAME, checkpoint_path)
    modification_time_ns = checkpoint_path.stat().st_mtime_ns
    train_deepspeech()
    assert checkpoint_path.stat().st_mtime_ns == modification_time_ns

    weights = safetensors.numpy.load_file(tmp_path / "deepspeech.safetensors")
    for name, expected in safetensors.numpy.load_file(CHECKPOINT_SAMPLE / "deepspeech.safetensors").items():
        np.testing.assert_allclose(weights[name], expected, rtol=1e-3, atol=1e-4, err_msg=name)


def test_train_gan_files(run_cli, excerpt_directory, tmp_path):
    arguments = ["--out", tmp_path, "--steps", 1, "--batch", 1, "--without", "rooms"]
    exit_status, _, stderr = run_cli("train", "gan", excerpt_directory / "dev-read.jsonl", *arguments)
    assert exit_status == 0, stderr
    files = describe_safetensors_files(tmp_path)
    files["measures.json"] = describe_structure(json.loads((tmp_path / "measures.json").read_text()))
    assert_matches_snapshot("training_formats", "gan", files)
