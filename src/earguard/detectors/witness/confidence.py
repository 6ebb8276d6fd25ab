"""Word confidence, from the agreement of the models' hypotheses with the transcript."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earguard.detectors.witness.alternatives import Edit, find_edits
from earguard.detectors.witness.model_inputs import ModelInput
from earguard.detectors.witness.word_config import ConfidenceModel
from earguard.recognizers.base import ScoredHypothesis
from earguard.text.spoken_form import SpokenText, to_spoken_text


@dataclass(frozen=True)
class HypothesisComparison:
    """The differences between a transcript and one model's hypothesis, in spoken form."""

    edits: list[Edit]
    features: NDArray[np.float64]
    """Shape (spoken words, 3). The columns are the inputs of the coefficients of `ConfidenceTerm`, in their order."""


def compare_hypothesis(spoken: SpokenText, hypothesis: ScoredHypothesis, hint: str) -> HypothesisComparison:
    """Align `hypothesis` with the transcript `spoken`. `hint` selects the pronunciation of its numbers."""
    spoken_hypothesis = to_spoken_text(hypothesis.text, hint, hypothesis.language)
    probabilities = hypothesis.confidence[list(spoken_hypothesis.source_indices)]
    edits = find_edits(spoken.words, spoken_hypothesis.words)

    features = np.zeros((len(spoken.words), 3))
    is_matched = np.ones(len(spoken.words), bool)
    is_hypothesis_matched = np.ones(len(spoken_hypothesis.words), bool)
    offset = 0
    for edit in edits:
        replacement = slice(edit.start + offset, edit.start + offset + len(edit.replacement))
        is_matched[edit.start : edit.stop] = False
        is_hypothesis_matched[replacement] = False
        if edit.replacement:
            features[edit.start : edit.stop, 2] = probabilities[replacement].mean()
        offset += len(edit.replacement) - (edit.stop - edit.start)
    features[is_matched, 0] = 1
    features[is_matched, 1] = probabilities[is_hypothesis_matched]
    return HypothesisComparison(edits, features)


def estimate_confidences(
    spoken: SpokenText, comparisons: Mapping[ModelInput, HypothesisComparison], model: ConfidenceModel
) -> dict[int, float]:
    """Return the confidence of each written word that has a spoken form, by index.

    A word that is spoken as several has the lowest of their confidences.
    """
    logits = np.full(len(spoken.words), model.intercept, np.float64)
    for term in model.terms:
        coefficients = [term.agreement, term.agreeing_confidence, term.disagreeing_confidence]
        logits += comparisons[term.input].features @ coefficients
    confidences: dict[int, float] = {}
    for index, confidence in zip(spoken.source_indices, (1 / (1 + np.exp(-logits))).tolist(), strict=True):
        confidences[index] = min(confidence, confidences.get(index, 1.0))
    return confidences
