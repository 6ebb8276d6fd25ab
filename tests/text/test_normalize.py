import pytest
from hypothesis import given

from earguard.text.normalize import normalize_text, remove_sound_captions, split_words, starts_with_unspaced_script
from tests.text.strategies import TEXTS


@given(TEXTS)
def test_normalize_text_has_no_surrounding_whitespace(text):
    normalized = normalize_text(text)
    assert normalized == normalized.strip()


def test_normalize_text_number_above_integer_parsing_limit():
    assert normalize_text("7" * 5000).count("7") == 5000


@given(TEXTS)
def test_split_words_preserves_non_whitespace_characters(text):
    joined_words = "".join(split_words(text))
    assert "".join(joined_words.split()) == "".join(text.split())


def test_split_words_splits_chinese_characters():
    assert split_words("我们去 school\u3002") == ["我", "们", "去", "school\u3002"]


@pytest.mark.parametrize(("text", "expected"), [("我 go", True), ("go 我", False), ("", False)])
def test_starts_with_unspaced_script(text, expected):
    assert starts_with_unspaced_script(text) is expected


def test_remove_sound_captions():
    assert remove_sound_captions("(dog barking) open [music] the *sighs* door") == "open the door"
