"""Normalization of logits along their last axis."""

import numpy as np
from numpy.typing import NDArray


def compute_log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    shifted = logits - logits.max(-1, keepdims=True)
    log_probabilities: NDArray[np.float32] = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return log_probabilities


def compute_softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    probabilities: NDArray[np.float32] = weights / weights.sum(-1, keepdims=True)
    return probabilities
