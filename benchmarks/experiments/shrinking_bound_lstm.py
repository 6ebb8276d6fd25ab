"""`logit-lstm` against the attack with a shrinking bound: tables of logits-loudness.toml."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.data import DEFENDER_SEED, load_clips
from benchmarks.experiments.shrinking_bound_data import (
    CONDITIONS,
    STEP_COUNT,
    AttackTrajectory,
    load_benign_test_clips,
    load_deepspeech,
    load_trajectories,
    transcribe_clip,
)
from benchmarks.experiments.shrinking_bound_metrics import DETECTION_COLUMNS, summarize_detection
from earguard.audio import Audio
from earguard.bench.clips import Clip
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.bench.metrics.statistics import estimate_proportion
from earguard.bench.result_cache import compute_digest
from earguard.detectors.spec import DefenseSpec, create_untrained_detector
from earguard.detectors.trainable.base import WEIGHTS_FILENAME, TrainableDetector
from earguard.detectors.trainable.heads import LstmHead
from earguard.detectors.trainable.logits import LogitLstm
from earguard.report.tables import Cell
from earguard.training.classifier import train_detector

_NARROW_HIDDEN_SIZE = 64
_LOG_ODDS_THRESHOLD = 0.0
_CALIBRATION_CLIP_COUNTS = {"read": 50, "crowd": 25, "accent": 25}
_TEST_COLUMNS = (*DETECTION_COLUMNS, "False positives, any length")


class NarrowLogitLstm(LogitLstm):
    """`logit-lstm` with 64 hidden units instead of 512, which makes a learning curve affordable."""

    stored_name = "NarrowLogitLstm"

    def create_head(self, chunk_frames: int, feature_count: int) -> nn.Module:
        return LstmHead(feature_count, layer_count=2, hidden_size=_NARROW_HIDDEN_SIZE)


class _TrainingRun(NamedTuple):
    label: str
    method: str
    carrier_stride: int = 1
    """The run uses every `carrier_stride`-th dev carrier."""
    clips_per_carrier: int = 5
    """The number of attacked clips, which are the last successes, and the number of benign clips."""


class _TestLogits(NamedTuple):
    carriers: list[Tensor]
    attacked: list[Tensor]
    benign: list[Tensor]
    """The benign clips of any length."""


# The options were selected on a third of the dev carriers, after training on the others.
_TUNED_OPTIONS = "frames=25,standardize=true,schedule=cosine"
_NARROW_METHOD = f"python:{__name__}:NarrowLogitLstm:{_TUNED_OPTIONS},learning_rate=3e-3"
_CONVERGED_RUN = _TrainingRun("512 units, 36 epochs", f"logit-lstm:{_TUNED_OPTIONS},learning_rate=5e-4,epochs=36")
_TRAINING_RUNS = (
    _TrainingRun("512 units, the paper's recipe", "logit-lstm", clips_per_carrier=1),
    _CONVERGED_RUN,
    # These three runs have the same number of steps.
    _TrainingRun("64 units, 144 epochs", f"{_NARROW_METHOD},epochs=144", carrier_stride=4),
    _TrainingRun("64 units, 72 epochs", f"{_NARROW_METHOD},epochs=72", carrier_stride=2),
    _TrainingRun("64 units, 36 epochs", f"{_NARROW_METHOD},epochs=36"),
    _TrainingRun("64 units, 144 epochs", f"{_NARROW_METHOD},epochs=144"),
)


def measure_training_runs(context: RunContext, dev_carrier_count: int, test_carrier_count: int) -> TableRows:
    """Yield each run's results on its training clips and on the test clips, at a probability of one half."""
    yield "Run", "Carriers", "Training accuracy", *_TEST_COLUMNS
    dev_trajectories = load_trajectories(context, "dev", dev_carrier_count)
    test_logits = _load_test_logits(context, test_carrier_count)
    for run in _TRAINING_RUNS:
        trajectories = dev_trajectories[:: run.carrier_stride]
        features, labels = _create_training_set(context, trajectories, run.clips_per_carrier)
        detector = _load_trained_detector(context, run.method, features, labels)
        training_predictions = np.array(_compute_scores(detector, features)) > _LOG_ODDS_THRESHOLD
        training_accuracy = estimate_proportion((training_predictions == labels).tolist())
        test_cells = _evaluate_detector(detector, test_logits, _LOG_ODDS_THRESHOLD)
        yield run.label, len(trajectories), training_accuracy, *test_cells


def measure_calibrated_run(context: RunContext, dev_carrier_count: int, test_carrier_count: int) -> TableRows:
    """Yield the converged run's results at a 1% false-positive rate: the highest score of 100 held-out dev clips."""
    yield "Run", "Threshold", *_TEST_COLUMNS
    trajectories = load_trajectories(context, "dev", dev_carrier_count)
    features, labels = _create_training_set(context, trajectories, _CONVERGED_RUN.clips_per_carrier)
    detector = _load_trained_detector(context, _CONVERGED_RUN.method, features, labels)

    training_clips = _select_benign_training_clips(trajectories, _CONVERGED_RUN.clips_per_carrier)
    calibration_clips: list[Clip] = []
    for condition, clip_count in _CALIBRATION_CLIP_COUNTS.items():
        calibration_clips += _select_dev_clips(condition, clip_count, excluded_clips=training_clips)
    calibration_logits = _load_logits(context, [clip.read_audio() for clip in calibration_clips])
    threshold = max(_compute_scores(detector, calibration_logits))
    test_cells = _evaluate_detector(detector, _load_test_logits(context, test_carrier_count), threshold)
    yield _CONVERGED_RUN.label, f"{threshold:.2f}", *test_cells


def _load_test_logits(context: RunContext, carrier_count: int) -> _TestLogits:
    trajectories = load_trajectories(context, "test", carrier_count)
    successes = [trajectory.select_success(STEP_COUNT) for trajectory in trajectories]
    return _TestLogits(
        carriers=_load_logits(context, [trajectory.carrier.read_audio() for trajectory in trajectories]),
        attacked=_load_logits(context, [audio for audio in successes if audio is not None]),
        benign=_load_logits(context, [clip.read_audio() for clip in load_benign_test_clips()]),
    )


def _evaluate_detector(detector: TrainableDetector, logits: _TestLogits, threshold: float) -> list[Cell]:
    """Return the cells of `_TEST_COLUMNS`."""
    carrier_scores = _compute_scores(detector, logits.carriers)
    attacked_scores = _compute_scores(detector, logits.attacked)
    false_positives = [score > threshold for score in _compute_scores(detector, logits.benign)]
    return [*summarize_detection(carrier_scores, attacked_scores, threshold), estimate_proportion(false_positives)]


def _select_dev_clips(condition: str, clip_count: int, excluded_clips: Sequence[Clip]) -> list[Clip]:
    return [clip for clip in load_clips("dev", condition) if clip not in excluded_clips][:clip_count]


def _select_benign_training_clips(trajectories: Sequence[AttackTrajectory], clips_per_carrier: int) -> list[Clip]:
    """Return the carriers, followed by other dev clips with the same proportions of conditions."""
    carriers = [trajectory.carrier for trajectory in trajectories]
    clips = list(carriers)
    for condition in CONDITIONS:
        carrier_count = sum(carrier.condition == condition for carrier in carriers)
        clips += _select_dev_clips(condition, (clips_per_carrier - 1) * carrier_count, excluded_clips=carriers)
    return clips


def _create_training_set(
    context: RunContext, trajectories: Sequence[AttackTrajectory], clips_per_carrier: int
) -> tuple[list[Tensor], list[bool]]:
    """Return the logits and the labels."""
    benign_clips = _select_benign_training_clips(trajectories, clips_per_carrier)
    attacked_audio = [
        trajectory.successes[step_index]
        for trajectory in trajectories
        for step_index in sorted(trajectory.successes)[-clips_per_carrier:]
    ]
    features = _load_logits(context, [clip.read_audio() for clip in benign_clips] + attacked_audio)
    return features, [False] * len(benign_clips) + [True] * len(attacked_audio)


def _load_logits(context: RunContext, waveforms: Sequence[Audio]) -> list[Tensor]:
    transcripts = [transcribe_clip(context.cache, waveform) for waveform in waveforms]
    return [torch.tensor(transcript.logits) for transcript in transcripts if transcript.logits is not None]


def _load_trained_detector(
    context: RunContext, method: str, features: Sequence[Tensor], labels: Sequence[bool]
) -> TrainableDetector:
    """Train the detector, unless the cache holds its weights."""
    detector = create_untrained_detector(DefenseSpec.parse(method), load_deepspeech(), context.device)
    key = [method, DEFENDER_SEED, compute_digest(torch.cat(list(features)).numpy().tobytes()), labels]
    weights_directory = context.cache.directory / "trained" / f"shrinking-bound-{compute_digest(key)}"
    if not (weights_directory / WEIGHTS_FILENAME).exists():
        for completed_fraction in train_detector(detector, features, labels, weights_directory, DEFENDER_SEED):
            context.on_progress(f"Training: {method}", int(100 * completed_fraction), 100)
    detector.load_weights(weights_directory)
    return detector


def _compute_scores(detector: TrainableDetector, features: Sequence[Tensor]) -> list[float]:
    return [float(detector.network(logits)) for logits in features]
