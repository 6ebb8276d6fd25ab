import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard.detectors.witness.alternatives import Edit, find_edits, iter_alternatives
from earguard.detectors.witness.correction import apply_edits
from earguard.text.spoken_form import to_spoken_text

WORD_LISTS = st.lists(st.sampled_from(["a", "b", "c"]), max_size=8)


@given(WORD_LISTS, WORD_LISTS)
def test_find_edits_reproduces_hypothesis(words, hypothesis):
    result = words
    for edit in reversed(find_edits(words, hypothesis)):
        result = edit.apply_to(result)
    assert list(result) == hypothesis


def test_iter_alternatives_adds_opposites_of_disputed_words():
    words = ["unlock", "it", "on", "time"]
    alternatives = iter_alternatives(words, [Edit(0, 1, ("look",))])
    assert list(alternatives) == [Edit(0, 1, ("look",)), Edit(0, 1, ("lock",))]


def test_iter_alternatives_isolates_number_and_negation_in_long_edit():
    words = ["do", "send", "fifty", "now"]
    alternatives = set(iter_alternatives(words, [Edit(1, 3, ("not", "spend", "fifteen"))]))
    assert {Edit(1, 1, ("not",)), Edit(2, 3, ("fifteen",))} <= alternatives


@pytest.mark.parametrize(
    ("text", "spoken_correction", "expected"),
    [
        pytest.param("Unlock the door.", "lock the door", "Lock the door.", id="capitalized"),
        pytest.param("TURN IT OFF", "turn it on", "TURN IT ON", id="uppercase"),
        pytest.param("Send $5,000,000, Al.", "send five hundred dollars al", "Send $500, Al.", id="digits"),
        pytest.param("I do agree", "i do not agree", "I do not agree", id="insertion"),
        pytest.param("agree now", "never agree now", "never agree now", id="insertion_at_start"),
        pytest.param("I will not.", "i will", "I will.", id="deletion_at_end"),
        pytest.param("No  more on, off", "more on on", "more on, on", id="two_edits"),
    ],
)
def test_apply_edits(text, spoken_correction, expected):
    spoken = to_spoken_text(text)
    assert apply_edits(text, spoken, find_edits(spoken.words, spoken_correction.split())) == expected
