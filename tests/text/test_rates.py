import pytest

from earguard.text.rates import cer, compute_bounded_cer, count_character_errors, count_word_errors, wer


@pytest.mark.parametrize("metric", [wer, cer])
@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [("ninety five", "95"), ("Mr. Smith", "mister smith"), ("Don\u2019t!", "do not"), ("$5", "five dollars")],
    ids=["number", "title", "contraction", "currency"],
)
def test_error_rate_ignores_spelling_variants(metric, reference, hypothesis):
    assert metric(reference, hypothesis) == 0


@pytest.mark.parametrize("language", ["en", "de"])
@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [("15", "50"), ("fifteen", "fifty"), ("1.50", "150"), ("pay", "pay (not)"), ("go", "go [left]"), ("a", "a <b>")],
)
def test_wer_counts_different_words(reference, hypothesis, language):
    assert wer(reference, hypothesis, language) > 0


@pytest.mark.parametrize(
    ("metric", "reference", "hypothesis", "expected"),
    [
        pytest.param(wer, "", "", 0, id="wer_both_empty"),
        pytest.param(wer, "two words", "", 1, id="wer_empty_hypothesis"),
        pytest.param(wer, "", "more words", 2, id="wer_empty_reference"),
        pytest.param(cer, "", "abc", 3, id="cer_empty_reference"),
        pytest.param(compute_bounded_cer, "", "abc", 1, id="bounded_cer_empty_reference"),
    ],
)
def test_error_rate_empty_text(metric, reference, hypothesis, expected):
    assert metric(reference, hypothesis) == expected


def test_count_word_errors():
    assert count_word_errors("A red car.", "a red bar") == (1, 3)


def test_count_character_errors():
    assert count_character_errors("A red car.", "a red bar") == (1, 9)
