import numpy as np
import pytest
from hypothesis import given
from rapidfuzz.distance import Levenshtein

from earguard.text.normalize import split_words
from earguard.text.phonetic import compute_phonetic_keys, count_phonetic_errors
from tests.text.strategies import TEXTS


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        pytest.param("night", "nat", id="silent_gh"),
        pytest.param("take", "tak", id="silent_final_e"),
        pytest.param("be", "pa", id="pronounced_final_e"),
        pytest.param("phone", "fan", id="ph"),
        pytest.param("van", "fan", id="v"),
        pytest.param("ship", "sap", id="sh"),
        pytest.param("cell", "sal", id="soft_c_and_double_letter"),
        pytest.param("cog", "kak", id="velar_stops"),
        pytest.param("thud", "tat", id="th_and_d"),
        pytest.param("whim", "an", id="wh_and_nasal"),
        pytest.param("Don't!", "tant", id="case_and_punctuation"),
        pytest.param("--", "", id="no_letters"),
    ],
)
def test_compute_phonetic_keys_rules(word, expected):
    assert compute_phonetic_keys(word) == [expected]


@pytest.mark.parametrize(
    ("hint", "expected"), [("nineteen oh six", "nanatanahsas"), ("one nine zero six", "anananasarasas")]
)
def test_compute_phonetic_keys_number_follows_hint(hint, expected):
    assert compute_phonetic_keys("1906", hint) == [expected]


@pytest.mark.parametrize(
    ("text", "hypothesis", "weights", "expected_errors", "expected_lengths"),
    [
        pytest.param("bad cat", "pat god", [1, 1], [0, 0, 0], [3, 3, 0], id="same_classes"),
        pytest.param("sunset", "sun set", [1, 1], [0, 0], [6, 0], id="different_word_boundaries"),
        pytest.param("red cat", "red can", [1, 0.25], [0, 0.25, 0], [3, 3, 0], id="weighted_substitution"),
        pytest.param("sat", "slat", [0.5], [0.5, 0], [4, 0], id="insertion"),
        pytest.param("red", "red fox", [1, 0.5], [0, 1.5], [3, 3], id="truncated_text"),
        pytest.param("red cup fox", "red cup", [1, 0.5], [0, 0, 2.25, 0], [3, 3, 3, 0], id="mean_weight_after_end"),
        pytest.param("red", "", [], [3, 0], [3, 0], id="empty_hypothesis"),
        pytest.param("", "red", [0.5], [1.5], [3], id="empty_text"),
        pytest.param("", "", [], [0], [0], id="both_empty"),
    ],
)
def test_count_phonetic_errors(text, hypothesis, weights, expected_errors, expected_lengths):
    errors, alignment_lengths = count_phonetic_errors(text, hypothesis, np.array(weights, np.float64))
    assert errors.tolist() == expected_errors
    assert alignment_lengths.tolist() == expected_lengths


@given(text=TEXTS, hypothesis=TEXTS)
def test_count_phonetic_errors_unit_weights_sum_to_edit_distance(text, hypothesis):
    errors, alignment_lengths = count_phonetic_errors(text, hypothesis, np.ones(len(split_words(hypothesis))))
    text_key = "".join(compute_phonetic_keys(text, hypothesis))
    hypothesis_key = "".join(compute_phonetic_keys(hypothesis, text))
    assert errors.shape == (len(split_words(text)) + 1,)
    assert errors.sum() == Levenshtein.distance(text_key, hypothesis_key)
    assert (errors <= alignment_lengths).all()


@pytest.mark.parametrize(("text", "hypothesis"), [("食管憩室", "使館氣勢"), ("привет мир", "privet mir")])
def test_count_phonetic_errors_romanizes_non_latin_text(text, hypothesis):
    weights = np.ones(len(split_words(hypothesis)))
    error_counts, _ = count_phonetic_errors(text, hypothesis, weights, romanizes=True)
    assert error_counts.tolist() == [0] * (len(split_words(text)) + 1)
