import pytest
from hypothesis import given

from earguard.text.normalize import split_words
from earguard.text.spoken_form import to_spoken_text
from tests.text.strategies import TEXTS


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        pytest.param("$18 million.", "eighteen million dollars", id="scaled_amount"),
        pytest.param("$5.50", "five dollars and fifty cents", id="cents"),
        pytest.param("$5.50", "five fifty dollars", id="short_cents"),
        pytest.param("$0.99", "ninety nine cents", id="only_cents"),
        pytest.param("$5.00", "five dollars", id="zero_cents"),
        pytest.param("at 8:45", "at eight forty five", id="time"),
        pytest.param("at 9:00", "at nine", id="full_hour"),
        pytest.param("47192", "four seven one nine two", id="digit_string"),
        pytest.param("15%", "fifteen percent", id="percentage"),
        pytest.param("Dr. Lee, 2020", "doctor lee twenty twenty", id="title_and_year"),
    ],
)
def test_to_spoken_text_matches_hint(written, spoken):
    assert to_spoken_text(written, hint=spoken).words == tuple(spoken.split())


def test_to_spoken_text_does_not_read_cents_as_hundreds():
    assert "cents" in to_spoken_text("$1.50", hint="one hundred fifty dollars").words


def test_to_spoken_text_source_indices():
    assert to_spoken_text("Pay -- $21 now").source_indices == (0, 2, 2, 2, 3)


def test_to_spoken_text_non_english():
    assert to_spoken_text("Öffne Tür 2!", language="de").words == ("öffne", "tür", "zwei")


@given(TEXTS)
def test_to_spoken_text_indices_are_ordered_and_valid(text):
    spoken = to_spoken_text(text)
    assert len(spoken.source_indices) == len(spoken.words)
    assert list(spoken.source_indices) == sorted(spoken.source_indices)
    assert set(spoken.source_indices) <= set(range(len(split_words(text))))


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("47192", "forty seven one ninety two"),
        ("40705", "four oh seven oh five"),
        ("125th", "one twenty fifth"),
        ("$133", "a hundred and thirty three dollars"),
        ("282.4.3", "two eighty two point four point three"),
    ],
)
def test_hint_selects_pronunciation(written, spoken):
    assert " ".join(to_spoken_text(written, spoken).words) == spoken
