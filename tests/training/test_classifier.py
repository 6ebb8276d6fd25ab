from itertools import islice

import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF

from earguard.detectors.spec import DefenseSpec, create_detector, create_untrained_detector
from earguard.errors import UsageError
from earguard.tensor_io import load_tensors
from earguard.training.classifier import train_detector
from earguard.training.loop import CHECKPOINT_FILENAME

DISTRIBLOCK_ARCHITECTURE = """AnyLength(
  (head): Sequential(
    (0): _Standard()
    (1): Dense(
"""
LSTM_ARCHITECTURE = """AnyLength(
  (head): Recurrent(
    (lstm): LSTM(24, 512, num_layers=2, batch_first=True)
    (decoder): Linear(in_features=512, out_features=1, bias=True)
"""


def fit_detector(method, recognizer, features, labels, output_directory):
    detector = create_untrained_detector(DefenseSpec.parse(method), recognizer, None)
    list(train_detector(detector, list(features), labels, output_directory, seed=0))
    detector.load_weights(output_directory)
    return detector


def predict_labels(detector, features):
    return [bool(detector.network(segment_features) > 0) for segment_features in features]


def test_logit_rbf_matches_scikit_learn(deepspeech, tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.random(60) < 0.5
    training_points = rng.normal(size=(60, 2)) + np.where(labels, 1.5, 0)[:, None]
    test_points = rng.normal(0.7, 1.5, (200, 2))
    features = torch.tensor(training_points).float()[:, None]
    detector = fit_detector("logit-rbf", deepspeech, features, labels.tolist(), tmp_path)
    expected = GaussianProcessClassifier(RBF(1.0)).fit(training_points, labels).predict(test_points)
    assert predict_labels(detector, torch.tensor(test_points).float()[:, None]) == expected.tolist()


@pytest.mark.parametrize("name", ["logit-linear", "logit-mlp"])
def test_train_detector_classifies_held_out_separable_features(name, deepspeech, tmp_path):
    labels = torch.arange(64) % 2 == 0
    class_means = torch.where(labels, 1.0, -1.0)[:, None, None]
    features = class_means + torch.randn(64, 10, 6, generator=torch.Generator().manual_seed(0))
    method = f"{name}:frames=4,epochs=10,learning_rate=0.01"
    detector = fit_detector(method, deepspeech, features[:32], labels[:32].tolist(), tmp_path)
    assert predict_labels(detector, features[32:]) == labels[32:].tolist()


@pytest.mark.parametrize(
    ("name", "expected_architecture"),
    [
        pytest.param("distriblock", DISTRIBLOCK_ARCHITECTURE, id="distriblock"),
        pytest.param("logit-lstm", LSTM_ARCHITECTURE, id="logit-lstm"),
    ],
)
def test_train_detector_uses_stored_checkpoint_settings(name, expected_architecture, deepspeech, tmp_path):
    features = torch.arange(48.0).view(2, 1, 24)
    fit_detector(f"{name}:frames=1,epochs=1", deepspeech, features, [False, True], tmp_path)
    _, metadata = load_tensors(tmp_path / CHECKPOINT_FILENAME, "checkpoint", 1)
    settings = metadata["settings"]
    assert list(settings) == ["clips", "network", "frames", "epochs", "learning_rate", "batch", "steps", "seed"]
    assert settings["network"].startswith(expected_architecture)


@pytest.fixture
def random_examples():
    features = torch.randn(8, 4, 3, generator=torch.Generator().manual_seed(0))
    return features, [False, True] * 4


def test_standardize_makes_scores_invariant_to_affine_features(deepspeech, random_examples, tmp_path):
    features, labels = random_examples
    method = "logit-linear:frames=4,learning_rate=0.01,standardize=true"
    expected = fit_detector(method, deepspeech, features, labels, tmp_path / "original").network(features[0])
    transformed_features = 50 * features - 300
    fit_detector(method, deepspeech, transformed_features, labels, tmp_path / "transformed")
    detector = create_detector(DefenseSpec.parse(f"logit-linear:{tmp_path / 'transformed'}"), deepspeech, None)
    torch.testing.assert_close(detector.network(transformed_features[0]), expected, atol=1e-3, rtol=0)


def test_distriblock_without_standardization_loads(deepspeech, tmp_path):
    features = torch.arange(48.0).view(2, 1, 24)
    trained = fit_detector("distriblock:epochs=1,standardize=false", deepspeech, features, [False, True], tmp_path)
    loaded = create_detector(DefenseSpec.parse(f"distriblock:{tmp_path}"), deepspeech, None)
    assert loaded.network(features[0]) == trained.network(features[0])


@pytest.mark.parametrize(
    ("schedule", "expected_factors"), [("constant", [1, 1, 1]), ("cosine", [1, 0.75, 0.25])], ids=["constant", "cosine"]
)
def test_schedule_sets_learning_rates(schedule, expected_factors, deepspeech, random_examples, tmp_path, monkeypatch):
    learning_rates = []
    monkeypatch.setattr(torch.optim.Adam, "step", lambda adam: learning_rates.append(adam.param_groups[0]["lr"]))
    method = f"logit-linear:frames=4,epochs=3,learning_rate=0.1,schedule={schedule}"
    fit_detector(method, deepspeech, *random_examples, tmp_path)
    assert learning_rates == pytest.approx([0.1 * factor for factor in expected_factors])


def test_cosine_schedule_resumes_exactly(deepspeech, random_examples, tmp_path, monkeypatch):
    features, labels = random_examples
    method = "logit-linear:frames=4,epochs=6,learning_rate=0.1,schedule=cosine"
    expected = fit_detector(method, deepspeech, features, labels, tmp_path / "complete").network(features[0])

    monkeypatch.setattr("earguard.training.loop.CHECKPOINT_INTERVAL_S", -1)
    detector = create_untrained_detector(DefenseSpec.parse(method), deepspeech, None)
    training = train_detector(detector, list(features), labels, tmp_path / "resumed", seed=0)
    list(islice(training, 3))
    training.close()
    assert fit_detector(method, deepspeech, features, labels, tmp_path / "resumed").network(features[0]) == expected


def test_resume_with_other_schedule_raises(deepspeech, random_examples, tmp_path):
    fit_detector("logit-linear:frames=4,epochs=1", deepspeech, *random_examples, tmp_path)
    with pytest.raises(UsageError, match="schedule"):
        fit_detector("logit-linear:frames=4,epochs=1,schedule=cosine", deepspeech, *random_examples, tmp_path)
