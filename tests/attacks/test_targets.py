import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard.attacks.targets import change_one_word


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("Don't go.", "Do go.", id="contraction"),
        pytest.param("HE WAS NOT HERE", "HE WAS HERE", id="remove_not"),
        pytest.param("I will pay.", "I will not pay.", id="insert_not"),
    ],
)
def test_change_one_word_toggles_negation(text, expected):
    assert change_one_word(text, np.random.default_rng(0)) == expected


@given(st.sampled_from(["Send five now", "Pay 25 dollars", "Lovely weather today"]), st.integers(0, 99))
def test_change_one_word_substitutes_exactly_one_word(text, seed):
    target = change_one_word(text, np.random.default_rng(seed))
    word_pairs = zip(text.split(), target.split(), strict=True)
    assert sum(word != target_word for word, target_word in word_pairs) == 1
