"""Reduced variants of the default detector, as baselines for the adaptive experiments."""

import math
from dataclasses import replace

from earguard.detectors.witness.config import DEFAULT_CONFIG
from earguard.detectors.witness.detector import WitnessDetector
from earguard.detectors.witness.model_inputs import VERIFIER_INPUT
from earguard.detectors.witness.word_config import SupportConfig
from earguard.recognizers.base import Recognizer

_FULL_CHECK_CONFIG = replace(DEFAULT_CONFIG, early_acceptance=None)
_SCORE_ONLY_CONFIG = replace(
    _FULL_CHECK_CONFIG,
    whisper=replace(
        DEFAULT_CONFIG.whisper,
        restoration_inputs=tuple(item for item in DEFAULT_CONFIG.whisper.restoration_inputs if item != VERIFIER_INPUT),
    ),
    word_verification=replace(
        DEFAULT_CONFIG.word_verification,
        english_tests=(),
        non_english_tests=(),
        support=SupportConfig(min_agreement=0.0, max_veto_agreement=0.0),
    ),
    speech_presence=replace(DEFAULT_CONFIG.speech_presence, min_verifier_confidence=math.inf),
)


class FullCheckDetector(WitnessDetector):
    """The default detector without early acceptance."""

    def __init__(self, recognizer: Recognizer | None, device: str | None = None) -> None:
        super().__init__(recognizer, device, _FULL_CHECK_CONFIG)


class ScoreOnlyDetector(WitnessDetector):
    """The score without early acceptance, word tests or the verifier. It approximates the detector of release 0.1.0."""

    def __init__(self, recognizer: Recognizer | None, device: str | None = None) -> None:
        super().__init__(recognizer, device, _SCORE_ONLY_CONFIG)
