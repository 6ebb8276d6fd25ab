import pytest

from earguard.text.escape import escape_control_characters


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("\x1b[2J", r"\x1b[2J", id="terminal_escape"),
        pytest.param("a\nb\u2028c", r"a\nb\u2028c", id="line_breaks"),
        pytest.param("a\u202eb", r"a\u202eb", id="bidirectional_override"),
        pytest.param("é 我\u200d", "é 我\u200d", id="letters_and_joiner_unchanged"),
    ],
)
def test_escape_control_characters(text, expected):
    assert escape_control_characters(text) == expected
