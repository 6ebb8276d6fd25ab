"""Token timestamps from Whisper's cross-attention."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from earguard.backends.whisper_network import DecoderKvCache, EncoderState
from earguard.dsp.arrays import multiply_matrices, to_numpy
from earguard.dsp.softmax import compute_softmax

_ENCODER_FRAME_S = 0.02
_EPSILON = 1e-9


def compute_token_start_times(
    heads: Sequence[tuple[int, int]],
    encoder_state: EncoderState,
    kv_cache: DecoderKvCache,
    step_count: int,
    duration_s: float,
) -> NDArray[np.float64]:
    """Align the tokens of a teacher-forced decoder pass to the audio.

    Args:
        heads: Pairs of a decoder layer index and a head index.
        encoder_state: The encoded clip.
        kv_cache: The cache of the teacher-forced pass.
        step_count: The number of final decoder positions to align. The earlier ones belong to the prompt.
        duration_s: The duration of the clip.

    Returns:
        The start time in seconds of the token that each step predicts, shape (step_count,).
    """
    frame_count = max(1, round(duration_s / _ENCODER_FRAME_S))
    attention_scores = []
    for layer_index, head_index in heads:
        queries = kv_cache.cross_attention_queries[layer_index][0, head_index, -step_count:]
        keys = encoder_state.cross_attention[layer_index].keys[0, head_index, :frame_count]
        attention_scores.append(to_numpy(multiply_matrices(queries, keys.T)) / queries.shape[1] ** 0.5)
    attention = compute_softmax(np.stack(attention_scores))
    standardized = (attention - attention.mean(1, keepdims=True)) / (attention.std(1, keepdims=True) + _EPSILON)
    return find_start_frames(standardized.mean(0)) * _ENCODER_FRAME_S


def find_start_frames(weights: NDArray[np.float32]) -> NDArray[np.intp]:
    """Find the monotonic assignment of frames to tokens with the highest total weight, by dynamic programming.

    Args:
        weights: The weight of assigning each frame to each token, shape (tokens, frames).

    Returns:
        The first frame of each token, shape (tokens,). A token may get no frames.
    """
    cumulative_weights = np.pad(weights.cumsum(axis=1), ((0, 0), (1, 0)))
    frame_count = weights.shape[1]
    # best_totals[f] is the highest total weight of the tokens so far, if the last of them ends at frame f.
    best_totals = np.zeros(frame_count + 1)
    start_scores_by_token = []
    for token_weights in cumulative_weights:
        start_scores = best_totals - token_weights
        start_scores_by_token.append(start_scores)
        best_totals = np.maximum.accumulate(start_scores) + token_weights

    start_frames = []
    next_start_frame = frame_count
    for start_scores in reversed(start_scores_by_token):
        next_start_frame = int(start_scores[: next_start_frame + 1].argmax())
        start_frames.append(next_start_frame)
    return np.array(start_frames[::-1])
