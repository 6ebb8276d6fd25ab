import numpy as np
import pytest

from earguard import Span
from earguard.audio.segments import Segment
from earguard.detectors.base import RestoredTranscript
from earguard.guard.spans import locate_flagged_spans
from tests.helpers.audio import make_silence

SEGMENT = Segment(10.0, make_silence(3))
RESTORED = RestoredTranscript("lock the door", np.array([[0.2, 0.6], [1.0, 1.4], [1.4, 2.5]]))


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [
        pytest.param("unlock the door", Span(10.2, 10.6, "unlock", "lock"), id="substitution"),
        pytest.param("lock door", Span(11.0, 11.4, "", "the"), id="deletion"),
        pytest.param("lock up the door", Span(10.6, 11.0, "up", ""), id="insertion_in_pause"),
        pytest.param("lock the back door", Span(11.35, 11.45, "back", ""), id="insertion_padded"),
        pytest.param("lock the door", Span(10.0, 13.0, "lock the door", "lock the door"), id="no_difference"),
    ],
)
def test_locate_flagged_spans(transcript, expected):
    assert locate_flagged_spans(SEGMENT, transcript, RESTORED, "en") == [expected]


def test_locate_flagged_spans_without_times():
    spans = locate_flagged_spans(SEGMENT, "unlock it", RestoredTranscript("lock it"), "en")
    assert spans == [Span(10.0, 13.0, "unlock it", "lock it")]
