"""Forced alignment of CTC labels to frames."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray


def count_required_frames(labels: Sequence[int]) -> int:
    """Return the length of the shortest CTC path: one frame per label, and a blank between repeated labels."""
    repeat_count = sum(previous == current for previous, current in pairwise(labels))
    return len(labels) + repeat_count


def interleave_blanks(labels: Sequence[int], blank_id: int) -> NDArray[np.intp]:
    """Return the token of each CTC state. State 2i + 1 is label i, and the even states are blanks."""
    state_token_ids = np.full(2 * len(labels) + 1, blank_id, np.intp)
    state_token_ids[1::2] = labels
    return state_token_ids


def find_viterbi_path(scores: NDArray[np.floating], state_token_ids: NDArray[np.intp]) -> NDArray[np.intp]:
    """Find the CTC path with the highest total score.

    Args:
        scores: Log-probabilities of shape (frames, vocabulary), with at least `count_required_frames` frames.
        state_token_ids: The result of `interleave_blanks`.

    Returns:
        The state index of each frame, shape (frames,).
    """
    frame_count = len(scores)
    state_count = len(state_token_ids)
    # A path may skip a blank only between two different labels.
    skip_scores = np.full(state_count, -np.inf)
    skip_scores[3::2] = np.where(state_token_ids[3::2] != state_token_ids[1:-2:2], 0, -np.inf)
    # Two unreachable states are prepended, so that the transitions into states 0 and 1 need no special case.
    totals = np.full(state_count + 2, -np.inf)
    totals[2] = 0
    # Each back pointer is the number of states that the path advanced: 0, 1 or 2.
    back_pointers = np.empty((frame_count, state_count), np.int8)
    for frame_index, frame_scores in enumerate(scores):
        predecessor_totals = np.stack([totals[2:], totals[1:-1], totals[:-2] + skip_scores])
        back_pointers[frame_index] = predecessor_totals.argmax(axis=0)
        totals[2:] = predecessor_totals.max(axis=0) + frame_scores[state_token_ids]

    ends_on_label = totals[-2] > totals[-1]
    state = state_count - 2 if ends_on_label else state_count - 1
    path = np.empty(frame_count, np.intp)
    for frame_index in reversed(range(frame_count)):
        path[frame_index] = state
        state -= int(back_pointers[frame_index, state])
    return path
