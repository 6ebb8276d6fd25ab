import pytest

from earguard.guard.result import Result, Span, Verdict, Word, WordStatus
from earguard.recognizers.details import EngineSegment, EngineWord, TokenLogprob, TranscriptDetails
from earguard.report.subtitles import TEXT_FORMATTERS
from earguard.report.timed_transcript import ATTACKED_AVG_LOGPROB, build_timed_transcript


def create_result(heard, text=None, details=None, start_s=0, end_s=100):
    """Return a result with one segment, in which word `i` lasts from `start_s + i` to `start_s + i + 1`."""
    verdict = Verdict.CLEAN if text is None else Verdict.ATTACKED
    text = heard if text is None else text
    words = [
        Word(word, start_s + index, start_s + index + 1, None, 0.9, WordStatus.VERIFIED)
        for index, word in enumerate(heard.split())
    ]
    segment = Span(start_s, end_s, heard, text, details)
    return Result(None, end_s, "en", verdict, heard, text, 0, 1, (), segments=(segment,), words=tuple(words))


def format_result(transcript_format, result):
    return TEXT_FORMATTERS[transcript_format](build_timed_transcript(result))


@pytest.mark.parametrize(
    ("pieces", "is_kept"),
    [
        pytest.param(["Unlock", "door", "15"], True, id="without_punctuation"),
        pytest.param([" Un", "lock", " door", " 15", "."], True, id="tokens"),
        pytest.param([" Un", " lock", " door", " 15"], False, id="space_inside_word"),
        pytest.param(["Unlock", "door", "1 5"], False, id="space_inside_piece"),
        pytest.param(["lock", "door", "15"], False, id="missing_prefix"),
        pytest.param(["Unlock", "door"], False, id="missing_word"),
        pytest.param(["Unlock", "door", "-15"], False, id="added_sign"),
        pytest.param(["Unlock", "door\x1f", "15"], False, id="control_character"),
        pytest.param(["door", "Unlock", "15"], False, id="reordered"),
    ],
)
def test_engine_words_must_spell_text(pieces, is_kept):
    details = TranscriptDetails(words=tuple(EngineWord(piece, 0, 1) for piece in pieces))
    transcript = build_timed_transcript(create_result("Unlock door 15.", details=details))
    assert [word.word for word in transcript.words] == (pieces if is_kept else ["Unlock", "door", "15."])


def test_engine_times_are_offset_and_clamped():
    details = TranscriptDetails(segments=(EngineSegment(" one", -1, 2), EngineSegment(" two", 2, 30)))
    transcript = build_timed_transcript(create_result("one two", details=details, start_s=60, end_s=65))
    assert [(segment.start, segment.end) for segment in transcript.segments] == [(60, 62), (62, 65)]


def test_logprobs_are_kept_if_they_spell_text():
    logprobs = (TokenLogprob("on", -0.1), TokenLogprob("e", -0.2))
    assert (
        build_timed_transcript(create_result("one", details=TranscriptDetails(logprobs=logprobs))).logprobs == logprobs
    )


def test_restored_words_are_interpolated():
    details = TranscriptDetails(avg_logprob=-0.01, tokens=(1, 2))
    transcript = build_timed_transcript(create_result("please open it", "please do not it", details))
    expected = [("please", 0, "verified"), ("do", 1, "uncertain"), ("not", 1.5, "uncertain"), ("it", 2, "verified")]
    assert [(word.text, word.start, word.status) for word in transcript.checked_words] == expected
    assert transcript.segments[0].avg_logprob == ATTACKED_AVG_LOGPROB
    assert transcript.segments[0].tokens == ()


@pytest.mark.parametrize("transcript_format", ["srt", "vtt"])
def test_subtitles_neutralize_markup(transcript_format):
    body = format_result(transcript_format, create_result("<b>a</b>\n\n2\n00:00:01,000 --> 00:00:02,000\n{\\an8}"))
    assert body.count("-->") == 1
    assert "<" not in body


@pytest.mark.parametrize(("transcript_format", "expected"), [("srt", "01:01:40,250"), ("vtt", "01:01:40.250")])
def test_subtitles_timestamp_over_one_hour(transcript_format, expected):
    assert expected in format_result(transcript_format, create_result("text", end_s=3700.25))


def test_subtitles_split_long_segment_at_word_times():
    lines = format_result("srt", create_result(" ".join(["word"] * 20))).splitlines()
    assert lines[1::4] == ["00:00:00,000 --> 00:00:17,000", "00:00:17,000 --> 00:00:20,000"]
    assert lines[6] == "word word word"
