import pytest

from earguard.text.style import match_style


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("open the door", "yes send $1,200.50 don't wait"),
        ("OPEN THE DOOR", "YES SEND $1,200.50 DON'T WAIT"),
        ("open the door.", "yes, send $1,200.50. don't wait!"),
        ("Open the door", "Yes, send $1,200.50. Don't wait!"),
        ("", "Yes, send $1,200.50. Don't wait!"),
    ],
)
def test_match_style(reference, expected):
    assert match_style("Yes, send $1,200.50. Don't wait!", reference) == expected
