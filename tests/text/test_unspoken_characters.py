import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard.text.unspoken_characters import has_unspoken_characters, remove_unspoken_characters


@pytest.mark.parametrize(
    "suffix",
    [
        pytest.param("\U0001f15e\U0001f15f", id="enclosed_letters"),
        pytest.param("\U000e006f\U000e0070", id="tag_characters"),
        pytest.param("\U0001f1f4", id="regional_indicator"),
        pytest.param("\U000e0100", id="variation_selector"),
        pytest.param("\x1b[2J", id="escape"),
        pytest.param("\x07", id="bell"),
        pytest.param("\u202e", id="direction_override"),
        pytest.param("\u200b", id="zero_width_space"),
        pytest.param("\u200d", id="joiner_after_ascii"),
        pytest.param("é\u200c\u200d", id="joiner_sequence"),
        pytest.param("\ue000", id="private_use"),
        pytest.param("\ud800", id="surrogate"),
    ],
)
def test_has_unspoken_characters(suffix):
    assert has_unspoken_characters(f"Lock the door{suffix}")


@pytest.mark.parametrize(
    "text",
    ["It's 20°, +5% & $3 <or> €2…\r\n", "\u266a “Café” — ½", "谢谢。", "\u0645\u06cc\u200c\u0631\u0648\u0645", "नमस्ते"],
)
def test_has_unspoken_characters_ordinary_text(text):
    assert not has_unspoken_characters(text)


@given(st.text(st.sampled_from("aé \x1b\u200c\u200d\u200b\U000e006f")))
def test_remove_unspoken_characters_keeps_letters(text):
    cleaned = remove_unspoken_characters(text)
    assert [character for character in cleaned if character in "aé "] == [
        character for character in text if character in "aé "
    ]
    assert set(cleaned).isdisjoint("\x1b\u200b\U000e006f")
