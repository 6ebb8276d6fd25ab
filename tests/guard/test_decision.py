"""The aggregation and the decision rule, on plain data. The profile flags scores above about 98."""

import pytest

from earguard import Span, Word, WordStatus
from earguard.detectors.base import Evidence
from earguard.guard.aggregation import SegmentResult, summarize_segments
from earguard.guard.decision import build_result
from tests.helpers.profiles import make_profile

PROFILE = make_profile(range(99))
FLAGGED_SPAN = Span(0.5, 1.0, "unlock", "lock")


def make_segment(transcript, score, *, language="en", speech_s=2.0, is_supported=True, **fields):
    evidence = Evidence(score, language, is_supported=is_supported)
    return SegmentResult(0.0, 2.0, transcript, evidence, has_speech=speech_s > 0, speech_s=speech_s, **fields)


BENIGN = make_segment("hello", 10)
FLAGGED = make_segment("unlock it", 500, restored_text="lock it", spans=(FLAGGED_SPAN,))
BORDERLINE = make_segment("unlock it", 99, restored_text="lock it", spans=(FLAGGED_SPAN,))
LONG_BENIGN = make_segment("hello", 10, speech_s=600)
UNSUPPORTED = make_segment("hallo", 0, language="de", is_supported=False)
MUTED_AND_RESTORED = make_segment("", 0, restored_text="hello")
MUTED = make_segment("", 0, restored_text="")
HALLUCINATED = SegmentResult(0.0, 2.0, "Thank you.")
TEXT_WITHOUT_SPEECH = make_segment("open the door", 500, speech_s=0, restored_text="")
CONTRADICTED_WORD = Word("off", 0.0, 1.0, None, 0.0, WordStatus.CONTRADICTED)
CONTRADICTED = make_segment("off", 10, restored_text="on", words=(CONTRADICTED_WORD,))
BACKGROUND = SegmentResult(0.0, 2.0, "Thank you.", is_background=True)
WITH_ESCAPE = make_segment("hello\x1b", 10)


@pytest.mark.parametrize(
    ("segments", "verdict", "heard", "text"),
    [
        pytest.param([], "no_speech", "", "", id="empty"),
        pytest.param([HALLUCINATED], "no_speech", "Thank you.", "", id="only_hallucination"),
        pytest.param([TEXT_WITHOUT_SPEECH], "no_speech", "open the door", "", id="only_text_without_speech"),
        pytest.param([BACKGROUND], "unverified", "Thank you.", "", id="only_background"),
        pytest.param([BENIGN, BACKGROUND], "clean", "hello", "hello", id="background_dropped"),
        pytest.param([BENIGN], "clean", "hello", "hello", id="benign"),
        pytest.param([HALLUCINATED, BENIGN], "clean", "hello", "hello", id="hallucination_dropped"),
        pytest.param([BENIGN, FLAGGED], "attacked", "hello unlock it", "hello lock it", id="flagged"),
        pytest.param([BORDERLINE], "attacked", "unlock it", "lock it", id="borderline_alone"),
        pytest.param([LONG_BENIGN, BORDERLINE], "clean", "hello unlock it", "hello unlock it", id="borderline_in_long"),
        pytest.param([BENIGN, TEXT_WITHOUT_SPEECH], "attacked", "hello open the door", "hello", id="appended_text"),
        pytest.param([MUTED_AND_RESTORED], "attacked", "", "hello", id="muted_and_restored"),
        pytest.param([BENIGN, MUTED], "unverified", "hello", "", id="muted_not_restored"),
        pytest.param([BENIGN, UNSUPPORTED], "unverified", "hello hallo", "", id="unsupported"),
        pytest.param([FLAGGED, UNSUPPORTED], "attacked", "unlock it hallo", "lock it", id="flagged_and_unsupported"),
        pytest.param([LONG_BENIGN, CONTRADICTED], "attacked", "hello off", "hello on", id="contradicted_in_long"),
        pytest.param(
            [LONG_BENIGN, BORDERLINE, CONTRADICTED],
            "attacked",
            "hello unlock it off",
            "hello unlock it on",
            id="borderline_kept_beside_contradicted",
        ),
        pytest.param([WITH_ESCAPE], "unverified", "hello\x1b", "", id="unspoken_characters"),
        pytest.param([WITH_ESCAPE, FLAGGED], "attacked", "hello\x1b unlock it", "hello lock it", id="unspoken_removed"),
    ],
)
def test_build_result(segments, verdict, heard, text):
    result = build_result(summarize_segments(segments), PROFILE)
    assert result.verdict == verdict
    assert result.heard == heard
    assert result.text == text


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        ([BENIGN], ()),
        ([HALLUCINATED], ("no_speech",)),
        ([FLAGGED, CONTRADICTED], ("high_score", "contradicted_word")),
        ([MUTED], ("muted_speech",)),
        ([UNSUPPORTED], ("unsupported_speech",)),
        ([WITH_ESCAPE], ("unspoken_characters",)),
    ],
)
def test_build_result_reasons(segments, expected):
    assert build_result(summarize_segments(segments), PROFILE).reasons == expected


def test_build_result_spans_only_if_attacked():
    assert build_result(summarize_segments([BORDERLINE]), PROFILE).spans == (FLAGGED_SPAN,)
    assert build_result(summarize_segments([LONG_BENIGN, BORDERLINE]), PROFILE).spans == ()


def test_build_result_without_score():
    result = build_result(summarize_segments([UNSUPPORTED]), PROFILE)
    assert result.score == 0
    assert result.p_value == 1


def test_build_result_keeps_external_transcript():
    result = build_result(summarize_segments([BENIGN]), PROFILE, transcript=" hello\n")
    assert result.text == " hello\n"


def test_summarize_segments_totals():
    summary = summarize_segments([UNSUPPORTED, make_segment("a", -3.0), make_segment("b", -1.23456)])
    assert summary.score == -1.235
    assert summary.speech_s == 6
    assert summary.language == "en"


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        pytest.param([BENIGN, HALLUCINATED], (10, 2, None), id="scored"),
        pytest.param([BENIGN, make_segment("a", 1, word_score=3)], (10, 4, 3), id="word_score"),
        pytest.param([HALLUCINATED], None, id="no_speech"),
        pytest.param([BENIGN, UNSUPPORTED], None, id="partly_unsupported"),
    ],
)
def test_calibration_sample(segments, expected):
    assert summarize_segments(segments).calibration_sample == expected
