import numpy as np
import pytest

from earguard.audio.wav import encode_wav
from earguard.audio.windows import read
from earguard.detectors import DETECTORS
from earguard.detectors.spec import DefenseSpec
from earguard.training.detector_run import split_holdout
from tests.helpers.audio import CLEAN_AUDIO, LONG_CLIPS, OTHER_AUDIO, QUICK_BENCH_DIRECTORY
from tests.helpers.commands import attack_clip, parse_json_lines

CLIP_PATHS = sorted((QUICK_BENCH_DIRECTORY / "clips").iterdir())
BENIGN_TRAINING_PATHS = CLIP_PATHS[:10]
BENIGN_TEST_PATHS = CLIP_PATHS[12:15]
ASR_OPTIONS = ("--asr", "deepspeech:small")

LSTM_OPTIONS = ":epochs=12,learning_rate=3e-4,frames=40"
FAST_TRAINING_OPTIONS = {
    "distriblock": "",
    "distriblock-gaussian": "",
    "logit-linear": ":learning_rate=1e-4",
    "logit-lstm": LSTM_OPTIONS,
    "logit-mlp": "",
    "logit-rbf": "",
    "wav2vec-linear": ":learning_rate=1e-4",
    "wav2vec-lstm": LSTM_OPTIONS,
}
# These have one weight for each frame position, and six attacks are too few for them to generalize.
# test_classifier.py evaluates them on held-out synthetic features instead.
OVERFITTING_DETECTORS = {"logit-linear", "logit-mlp"}


def write_attacks(recognizer, carrier_paths, output_directory):
    for path in carrier_paths:
        result = attack_clip("cw", recognizer, read(path), snr_db=15, target="call my bank")
        if result.success:
            (output_directory / f"{path.stem}.wav").write_bytes(result.wav)
    return output_directory


@pytest.fixture(scope="module")
def attacked_training_directory(deepspeech, tmp_path_factory):
    return write_attacks(deepspeech, BENIGN_TRAINING_PATHS[:6], tmp_path_factory.mktemp("attacked_training"))


@pytest.fixture(scope="module")
def attacked_test_directory(deepspeech, tmp_path_factory):
    return write_attacks(deepspeech, BENIGN_TEST_PATHS, tmp_path_factory.mktemp("attacked_test"))


@pytest.fixture
def run_train_command(run_cli, attacked_training_directory, tmp_path):
    """Return a function that runs `earguard train detector` into `tmp_path / "out"`."""

    def run_command(*options):
        inputs = ("--benign", QUICK_BENCH_DIRECTORY / "dev-read.jsonl", "--attacked", attacked_training_directory)
        return run_cli("train", "detector", *inputs, *ASR_OPTIONS, "--out", tmp_path / "out", *options)

    return run_command


@pytest.mark.slow
def test_fast_training_options_cover_all_trainable_detectors():
    trainable_names = [name for name in DETECTORS.list_names() if DefenseSpec.parse(name).is_trainable]
    assert list(FAST_TRAINING_OPTIONS) == trainable_names


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.extended] if name == "wav2vec-lstm" else [])
        for name in FAST_TRAINING_OPTIONS
    ],
)
def test_train_detector_command_separates_classes(
    name, attacked_training_directory, attacked_test_directory, run_train_command, run_cli, tmp_path
):
    detector_name = f"{name}:{tmp_path / 'out'}"
    status, _, stderr = run_train_command("--with", name + FAST_TRAINING_OPTIONS[name], "--rate", 0.25)
    assert status == 0
    assert f"--detector {detector_name}" in stderr

    short_path = tmp_path / "short.wav"
    short_path.write_bytes(encode_wav(CLEAN_AUDIO[8000:14000]))
    long_path = tmp_path / "long.wav"
    long_path.write_bytes(encode_wav(np.concatenate([*LONG_CLIPS, OTHER_AUDIO, CLEAN_AUDIO])))
    attacked_training_paths = sorted(attacked_training_directory.iterdir())
    attacked_test_paths = sorted(attacked_test_directory.iterdir())
    paths = [*attacked_training_paths, *attacked_test_paths, *BENIGN_TRAINING_PATHS, *BENIGN_TEST_PATHS]
    paths += [short_path, long_path]
    status, stdout, _ = run_cli("check", *paths, *ASR_OPTIONS, "--detector", detector_name, "--json")
    assert status in (0, 1)
    scores = dict(zip(paths, [record["score"] for record in parse_json_lines(stdout)], strict=True))

    def select_scores(selected_paths):
        return np.array([scores[path] for path in selected_paths])

    assert np.isfinite(select_scores(paths)).all()
    assert select_scores(attacked_training_paths).mean() > select_scores(BENIGN_TRAINING_PATHS).mean()
    if name not in OVERFITTING_DETECTORS:
        held_out_auroc = (select_scores(attacked_test_paths)[:, None] > select_scores(BENIGN_TEST_PATHS)).mean()
        assert held_out_auroc > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param(("--with", "logit-rbf"), "holds out 108 benign clips", id="too_few_clips"),
        pytest.param(("--with", "window", "--rate", 0.25), "not trainable", id="not_trainable"),
    ],
)
def test_train_detector_command_rejects_invalid_request(options, message, run_train_command):
    status, _, stderr = run_train_command(*options)
    assert status == 2
    assert message in stderr


def test_train_detector_command_does_not_overwrite_profile(run_train_command):
    first_status, _, _ = run_train_command("--with", "logit-rbf", "--rate", 0.25)
    second_status, _, stderr = run_train_command("--with", "logit-rbf", "--rate", 0.25)
    assert first_status == 0
    assert second_status == 2
    assert "already exists" in stderr


@pytest.mark.parametrize(
    ("item_count", "expected_holdout_count"),
    [pytest.param(109, 108, id="minimum_for_rate"), pytest.param(1000, 200, id="one_fifth")],
)
def test_split_holdout_partitions_items(item_count, expected_holdout_count):
    training_items, holdout_items = split_holdout(range(item_count), false_positive_rate=0.01, seed=0)
    assert len(holdout_items) == expected_holdout_count
    assert sorted(training_items + holdout_items) == list(range(item_count))
