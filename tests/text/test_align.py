from hypothesis import given
from hypothesis import strategies as st

from earguard.text.align import (
    Difference,
    extract_words,
    find_differences,
    generate_single_edits,
    merge_edits,
    partition_text,
)
from earguard.text.normalize import split_words
from tests.text.strategies import TEXTS


def test_find_differences_ignores_spelling_variants():
    first_text = "Pay Mr. Lee 95 now or do send it."
    second_text = "pay mister lee ninety five now or don't send it"
    [difference] = find_differences(split_words(first_text), split_words(second_text), "en")
    assert extract_words(first_text, difference.first) == "do"
    assert extract_words(second_text, difference.second) == "don't"


def test_find_differences_spelling_variant_does_not_widen_span():
    differences = find_differences(["ill-disposed", "young", "door"], ["ill", "disposed", "young", "man"], "en")
    assert differences == [Difference(range(2, 3), range(3, 4))]


def test_find_differences_merges_across_one_equal_word():
    differences = find_differences(["red", "car", "door"], ["blue", "car", "floor"], "en")
    assert differences == [Difference(range(3), range(3))]


def test_generate_single_edits_applies_one_difference_per_edit():
    edits = generate_single_edits("a red car by the door", "a blue car by the floor", "en")
    assert list(edits) == ["a blue car by the door", "a red car by the floor"]


@given(text=TEXTS, hypotheses=st.lists(TEXTS, min_size=1, max_size=5))
def test_partition_text_preserves_word_sequence(text, hypotheses):
    parts = partition_text(text, hypotheses)
    assert len(parts) == len(hypotheses)
    assert [word for part in parts for word in split_words(part)] == split_words(text)


def test_partition_text_follows_approximate_and_empty_hypotheses():
    hypotheses = ["", "the quick brown fax", "", "jumped over a lazy dog", ""]
    parts = partition_text("The quick brown fox jumps over the lazy dog.", hypotheses)
    assert parts == ["", "The quick brown fox", "", "jumps over the lazy dog.", ""]


def test_merge_edits_combines_disjoint_changes():
    variants = ["a X c d e f", "a b c d e", "a Y c d e f"]
    assert merge_edits("a b c d e f", variants, "en") == "a X c d e"


def test_partition_text_matches_digits_with_spoken_numbers():
    parts = partition_text("zero two one eight nine five three five", ["0 2 1", "8 9 5", "3 5"])
    assert parts == ["zero two one", "eight nine five", "three five"]
