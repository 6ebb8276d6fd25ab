"""A complete training run of a detector, with benign clips held out to calibrate its false-positive rate."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from earguard.audio import AudioSource
from earguard.calibration.profile import TRAINED_PROFILE_FILENAME, get_min_clip_count
from earguard.detectors.spec import DefenseSpec, create_untrained_detector
from earguard.errors import UsageError
from earguard.guard.guard import Guard
from earguard.recognizers.loading import load_recognizer
from earguard.training.classifier import train_detector
from earguard.training.detector_features import extract_features

_MIN_HOLDOUT_FRACTION = 0.2
_HOLDOUT_MARGIN = 1.1
"""The factor on the minimum clip count that allows for clips without speech, which calibration skips."""


class DetectorTrainingRun[Item]:
    """The steps of `earguard train detector`. The constructor validates its arguments and loads the models.

    The caller passes `training_items` and its attacked clips through `extract_features` to `train`. It then calibrates
    `create_guard()` on `holdout_items`, and saves the profile at `profile_path`.

    Args:
        method: The specification of a trainable detector, `NAME` or `NAME:OPTION=VALUE,...`.
        benign_items: The caller's references to the benign clips.
        output_directory: The destination of the weights, the profile, the checkpoint and the TensorBoard log.
        asr: The name of the protected recognizer.
        false_positive_rate: The rate that the profile will be fitted to.
        language: The recognizer's fixed language.
        device: A PyTorch device name.
        seed: The seed of the hold-out split, the training and the calibration.

    Raises:
        UsageError: The detector is not trainable, there are too few benign clips, or the profile already exists.
    """

    def __init__(
        self,
        method: str,
        benign_items: Sequence[Item],
        output_directory: Path,
        *,
        asr: str,
        false_positive_rate: float,
        language: str | None,
        device: str | None,
        seed: int,
    ) -> None:
        spec = DefenseSpec.parse(method)
        self.training_items, self.holdout_items = split_holdout(benign_items, false_positive_rate, seed)
        self.profile_path = output_directory / TRAINED_PROFILE_FILENAME
        if self.profile_path.exists():
            raise UsageError(f"{self.profile_path} already exists; choose another --out")
        self.detector_name = f"{spec.name}:{output_directory}"
        self._output_directory = output_directory
        self._asr = asr
        self._language = language
        self._device = device
        self._seed = seed
        self._recognizer = load_recognizer(asr, language=language, device=device)
        self._detector = create_untrained_detector(spec, self._recognizer, device)

    def extract_features(self, source: AudioSource) -> list[Tensor]:
        """Return the features of each segment of one encoded recording."""
        return extract_features(self._detector, self._recognizer, source, None)

    def train(self, benign_clips: Sequence[list[Tensor]], attacked_clips: Sequence[list[Tensor]]) -> Iterator[float]:
        """Return an iterator that trains the detector, yields the completed fraction, and saves the weights.

        Raises:
            UsageError: One of the two classes has no segment.
        """
        benign_features = [features for clip in benign_clips for features in clip]
        attacked_features = [features for clip in attacked_clips for features in clip]
        if not benign_features or not attacked_features:
            raise UsageError(
                "training requires both benign and attacked clips that can be read; "
                f"got {len(benign_features)} benign and {len(attacked_features)} attacked segments"
            )
        labels = [False] * len(benign_features) + [True] * len(attacked_features)
        features = benign_features + attacked_features
        return train_detector(self._detector, features, labels, self._output_directory, self._seed)

    def create_guard(self) -> Guard:
        """Return a guard for the trained detector that has not loaded any model yet."""
        return Guard(
            self._asr, detector=self.detector_name, language=self._language, device=self._device, seed=self._seed
        )


def split_holdout[Item](items: Sequence[Item], false_positive_rate: float, seed: int) -> tuple[list[Item], list[Item]]:
    """Shuffle `items`, and return those for training and those for calibration.

    Raises:
        UsageError: No item would remain for training.
    """
    required_count = math.floor(_HOLDOUT_MARGIN * get_min_clip_count(false_positive_rate))
    holdout_count = max(required_count, round(_MIN_HOLDOUT_FRACTION * len(items)))
    if len(items) <= holdout_count:
        raise UsageError(
            f"--rate {false_positive_rate:g} holds out {holdout_count} benign clips for calibration, "
            f"and training requires at least one more; got {len(items)}"
        )
    shuffled_items = [items[int(index)] for index in np.random.default_rng(seed).permutation(len(items))]
    return shuffled_items[holdout_count:], shuffled_items[:holdout_count]
