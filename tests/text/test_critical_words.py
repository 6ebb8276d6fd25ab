import pytest

from earguard.errors import UsageError
from earguard.text.critical_words import is_critical_change, list_critical_replacements, parse_critical_words
from earguard.text.spoken_form import to_spoken_text


@pytest.mark.parametrize(
    ("original", "changed", "expected"),
    [
        pytest.param("send fifty dollars", "send fifteen dollars", True, id="number"),
        pytest.param("one two", "two one", True, id="digit_order"),
        pytest.param("send one", "send", True, id="number_dropped"),
        pytest.param("i do agree", "i do not agree", True, id="negation"),
        pytest.param("i can pay", "i can't pay", True, id="contraction"),
        pytest.param("turn it on", "turn it off", True, id="opposite"),
        pytest.param("ten dollars", "ten euros", True, id="currency"),
        pytest.param("a hundred and ten", "one hundred ten", False, id="same_number"),
        pytest.param("i do not", "i don't", False, id="same_negation"),
        pytest.param("me too", "me two", False, id="homophone"),
        pytest.param("oh well", "well", False, id="interjection"),
        pytest.param("on the table", "in the table", False, id="not_an_opposite"),
    ],
)
def test_is_critical_change(original, changed, expected):
    assert is_critical_change(original.split(), changed.split()) is expected
    assert is_critical_change(changed.split(), original.split()) is expected


def test_is_critical_change_user_word():
    assert not is_critical_change(["call", "alice"], ["call", "bob"])
    assert is_critical_change(["call", "alice"], ["call", "bob"], {"bob"})


@pytest.mark.parametrize(
    ("word", "expected"),
    [("unlock", [("lock",)]), ("don't", [("do",)]), ("won't", [("will",)]), ("no", [("yes",), ()]), ("door", [])],
)
def test_list_critical_replacements(word, expected):
    assert list_critical_replacements(word) == expected


def test_parse_critical_words_splits_phrases_and_commas():
    assert parse_critical_words(["Front Door", "Alice,Bob"]) == {"front", "door", "alice", "bob"}


@pytest.mark.parametrize("words", ["alice", [""], ["--"], [3]])
def test_parse_critical_words_invalid(words):
    with pytest.raises(UsageError, match="critical_words"):
        parse_critical_words(words)


@pytest.mark.parametrize(
    ("language", "original", "changed", "expected"),
    [
        ("de", "Überweise 250 €", "überweise zweihundertfünfzig euro", False),
        ("de", "Überweise 250 €", "überweise zweihundertfünfzehn euro", True),
        ("de", "mach das licht an", "mach das licht aus", True),
        ("de", "das ist ein haus", "das ist eine maus", False),
        ("es", "no abras la puerta", "abras la puerta", True),
        ("fr", "envoie 21 euros", "envoie vingt-et-un euros", False),
        ("fr", "envoie trois euros", "envoie treize euros", True),
    ],
)
def test_is_critical_change_in_other_languages(language, original, changed, expected):
    original_words, changed_words = (to_spoken_text(text, language=language).words for text in (original, changed))
    assert is_critical_change(original_words, changed_words, language=language) is expected
