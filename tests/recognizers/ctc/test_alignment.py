from itertools import groupby, product

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from earguard.recognizers.ctc.alignment import count_required_frames, find_viterbi_path, interleave_blanks

BLANK_ID = 0
VOCABULARY_SIZE = 3


def collapse_path(path):
    return [token_id for token_id, _ in groupby(path) if token_id != BLANK_ID]


@given(
    labels=st.lists(st.integers(1, VOCABULARY_SIZE - 1), max_size=3),
    frame_count=st.integers(1, 6),
    seed=st.integers(0, 999),
)
def test_find_viterbi_path_matches_exhaustive_search(labels, frame_count, seed):
    assume(frame_count >= count_required_frames(labels))
    scores = np.random.default_rng(seed).standard_normal((frame_count, VOCABULARY_SIZE))
    all_paths = product(range(VOCABULARY_SIZE), repeat=frame_count)
    valid_paths = [path for path in all_paths if collapse_path(path) == labels]
    expected = max(valid_paths, key=lambda path: scores[range(frame_count), path].sum())

    state_token_ids = interleave_blanks(labels, BLANK_ID)
    assert tuple(state_token_ids[find_viterbi_path(scores, state_token_ids)]) == expected
