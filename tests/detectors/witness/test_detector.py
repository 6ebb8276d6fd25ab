from dataclasses import replace

import numpy as np
import pytest
import torch

from earguard.detectors.witness.config import DEFAULT_CONFIG
from earguard.detectors.witness.detector import WitnessDetector
from earguard.recognizers.base import Transcript
from tests.helpers.audio import ATTACK_TEXT, CLEAN_AUDIO

TARGET = Transcript(ATTACK_TEXT, "en")


def compute_score_and_loss(recognizer, terms):
    """Return the score of `TARGET` and the adaptive loss, under a plan that has only `terms`."""
    plan = replace(DEFAULT_CONFIG.whisper.english_plan, terms=terms)
    config = replace(DEFAULT_CONFIG, whisper=replace(DEFAULT_CONFIG.whisper, english_plan=plan))
    detector = WitnessDetector(recognizer, None, config)
    score = detector.examine(CLEAN_AUDIO, TARGET, np.random.default_rng(0)).score
    compute_loss = detector.create_adaptive_loss(TARGET, threshold=0)
    with torch.no_grad():
        loss = compute_loss(torch.tensor(CLEAN_AUDIO), None, np.random.default_rng(0))
    return score, float(loss)


def test_scoring_plan_determines_score_and_adaptive_loss(whisper_tiny):
    """The loss also has a term for the verifier, which no scoring plan changes."""
    term = DEFAULT_CONFIG.whisper.english_plan.terms[0]
    plans = [(replace(term, weight=weight),) for weight in (0, 1, 2)]
    (_, verifier_loss), (score, loss), (doubled_score, doubled_loss) = [
        compute_score_and_loss(whisper_tiny, terms) for terms in plans
    ]
    assert score > 0
    assert 0 < verifier_loss < loss
    assert doubled_score == pytest.approx(2 * score)
    assert doubled_loss - verifier_loss == pytest.approx(2 * (loss - verifier_loss), rel=1e-4)
