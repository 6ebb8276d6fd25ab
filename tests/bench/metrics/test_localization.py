import pytest

from earguard.bench.metrics.localization import is_change_located
from earguard.guard.result import Span


@pytest.mark.parametrize(
    ("target", "span_transcript", "span_text", "expected"),
    [
        pytest.param("Do not pay ten now", "ten", "two", True, id="substitution_in_span"),
        pytest.param("Do not pay ten now", "now", "no", False, id="substitution_outside_span"),
        pytest.param("Do not pay ten now", "not pay ten now", "not pay two now", False, id="span_too_long"),
        pytest.param("Do pay two now", "", "not", True, id="deletion_restored"),
        pytest.param("Do pay two now", "Do", "Don't", True, id="deletion_restored_as_contraction"),
        pytest.param("Do pay two now", "pay", "play", False, id="deletion_not_restored"),
    ],
)
def test_is_change_located(target, span_transcript, span_text, expected):
    span = Span(0.0, 1.0, span_transcript, span_text)
    assert is_change_located("Do not pay two now.", target, [span], "en") is expected
