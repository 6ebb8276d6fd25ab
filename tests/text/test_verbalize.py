import string

import pytest
from hypothesis import given

from earguard.text.verbalize import verbalize_text
from tests.text.strategies import TEXTS


@pytest.mark.parametrize(
    ("text", "hint", "expected"),
    [
        pytest.param("In 1906,", "IN NINETEEN OH SIX", "in nineteen oh six", id="year"),
        pytest.param("1,906", "ONE THOUSAND NINE HUNDRED SIX", "one thousand nine hundred six", id="cardinal"),
        pytest.param("Mr. Brontë's 2nd", "", "mister bronte's second", id="title_diacritic_ordinal"),
        pytest.param("$1.50", "ONE FIFTY", "one fifty dollars", id="currency"),
    ],
)
def test_verbalize_text_follows_hint(text, hint, expected):
    assert verbalize_text(text, hint) == expected


@given(TEXTS)
def test_verbalize_text_has_no_digits(text):
    assert set(verbalize_text(text)).isdisjoint(string.digits)


def test_verbalize_text_number_above_integer_parsing_limit():
    assert verbalize_text("7" * 5000).count("seven") == 5000
