"""What the server sends to an upstream recognizer, and what it returns and logs."""

import json
import math

import openai
import pytest
from wyoming.info import Describe, Info

from earguard import Guard
from tests.helpers.audio import ATTACK_TEXT, CLEAN_AUDIO, CLEAN_TEXT
from tests.helpers.servers import run_mock_recognizer, run_server
from tests.serve.clients import CLEAN_WAV, SILENT_WAV, UNSPOKEN_TEXT, list_log_events, request_transcription

pytestmark = pytest.mark.slow

SHORT_WAV = CLEAN_WAV[:16_000]
STATISTICS = {"seek": 0, "temperature": 0.2, "avg_logprob": -0.31, "no_speech_prob": 0.02, "compression_ratio": 0.9}
UPSTREAM_SEGMENTS = [
    {"id": 0, "text": " he was not", "start": 0.2, "end": 1.1, "tokens": [1, 2], **STATISTICS},
    {"id": 1, "text": " an ill disposed young man", "start": 1.1, "end": 2.8, "tokens": [3], **STATISTICS},
]
UPSTREAM_WORDS = [
    {"word": word, "start": index / 4, "end": (index + 1) / 4, "probability": 0.7}
    for index, word in enumerate(CLEAN_TEXT.split())
]
VERBOSE_OPTIONS = {"response_format": "verbose_json", "timestamp_granularities": ["word"]}


@pytest.fixture
def proxy(proxy_guard):
    with run_server(proxy_guard) as client:
        yield client


def test_request_fields_reach_upstream(mock_recognizer, proxy):
    fields = {"model": "large", "language": "de-DE", "prompt": "Küche", "hotwords": "Flur", "temperature": "0"}
    proxy.post_audio(SHORT_WAV, **fields, **{"keywords[]": "Bad"})
    [request] = mock_recognizer.requests
    expected = fields | {"language": "de", "temperature": "0.0", "keywords[]": "Bad", "response_format": "json"}
    assert {name: request[name].decode() for name in expected} == expected


def test_language_list_is_forwarded_and_returned(mock_recognizer, proxy):
    response = proxy.post_audio(CLEAN_WAV, model="gpt-transcribe", **{"languages[]": "en"})
    assert mock_recognizer.requests[0]["languages[]"] == b"en"
    assert response.json()["languages"] == [{"code": "en"}]


def test_invalid_temperature_is_rejected(mock_recognizer, proxy):
    assert "`temperature`" in proxy.post_audio(CLEAN_WAV, temperature="hot").json()["error"]["message"]
    assert not mock_recognizer.clips


def test_wyoming_fields_reach_upstream():
    with run_mock_recognizer("wyoming", CLEAN_TEXT) as upstream:
        guard = Guard(upstream.asr)
        with run_server(guard) as server:
            server.send_speech(
                CLEAN_AUDIO[:8000], "de", name="small", transcript_names=["Flur"], transcript_terms=["an"]
            )
            languages = Info.from_event(server.send_events(Describe())).asr[0].models[0].languages
    assert upstream.requests == [{"name": "small", "language": "de", "transcript_terms": ["Flur", "an"]}]
    assert "en" in languages
    assert "haw" not in languages, "a black box cannot be verified in every language"


def test_clean_response_has_upstream_segments_and_words(mock_recognizer, proxy):
    mock_recognizer.response_fields = {"segments": UPSTREAM_SEGMENTS, "words": UPSTREAM_WORDS}
    response = request_transcription(proxy, CLEAN_WAV, **VERBOSE_OPTIONS).model_dump()
    assert response["segments"] == UPSTREAM_SEGMENTS
    assert response["words"] == UPSTREAM_WORDS
    assert mock_recognizer.requests[0]["response_format"] == b"verbose_json"
    subtitles = request_transcription(proxy, CLEAN_WAV, response_format="srt")
    assert subtitles.splitlines()[1::4] == ["00:00:00,200 --> 00:00:01,100", "00:00:01,100 --> 00:00:02,800"]


def test_clean_response_omits_unverified_upstream_text(mock_recognizer, proxy):
    attack_word = {"word": "door", "start": 0, "end": 1}
    mock_recognizer.response_fields = {
        "segments": [UPSTREAM_SEGMENTS[0] | {"text": ATTACK_TEXT, "words": [attack_word]}],
        "words": [*UPSTREAM_WORDS, attack_word],
        "logprobs": [{"token": "door", "logprob": 0}],
        "language": "door",
        "alternatives": [ATTACK_TEXT],
    }
    response = request_transcription(proxy, CLEAN_WAV, **VERBOSE_OPTIONS)
    assert "door" not in response.model_dump_json()
    assert [word.word for word in response.words] == CLEAN_TEXT.split()
    assert response.segments[0].tokens == []
    assert response.segments[0].avg_logprob < 0


def test_restored_response_has_low_probability_and_no_attack_text(mock_recognizer, proxy_guard):
    mock_recognizer.text = ATTACK_TEXT
    with run_server(proxy_guard, "restore") as server:
        response = request_transcription(server, CLEAN_WAV, **VERBOSE_OPTIONS)
    assert "door" not in response.model_dump_json()
    assert [word.word for word in response.words] == response.text.split()
    assert math.exp(response.segments[0].avg_logprob) < 0.2


@pytest.mark.parametrize(("text", "verdict"), [(ATTACK_TEXT, "attacked"), (UNSPOKEN_TEXT, "unverified")])
def test_drop_returns_empty_text_and_logs_refusal(mock_recognizer, proxy_guard, caplog, text, verdict):
    mock_recognizer.text = text
    with run_server(proxy_guard, "drop") as server:
        response = server.post_audio(CLEAN_WAV, response_format="verbose_json")
    assert response.status_code == 200
    assert response.json()["text"] == ""
    assert response.json()["segments"] == []
    [event] = list_log_events(caplog)
    assert event["event"] == "refused"
    assert event["verdict"] == verdict
    assert event["reasons"] == response.json()["earguard"]["reasons"]
    assert event["request_id"] == response.headers["X-Request-ID"]
    for word in ("door", "young"):
        assert word not in caplog.text + response.text


@pytest.mark.parametrize("text", [CLEAN_TEXT, ATTACK_TEXT], ids=["clean", "attacked"])
def test_responses_have_no_scores_by_default(mock_recognizer, proxy, text):
    mock_recognizer.text = text
    response = proxy.post_audio(CLEAN_WAV)
    content = response.text + json.dumps(proxy.send_speech(CLEAN_AUDIO).data)
    assert [name for name in ("score", "p_value", "confidence") if f'"{name}"' in content] == []
    assert [name for name in response.headers if name.startswith("x-earguard")] == ["x-earguard-verdict"]


def test_expose_scores_adds_scores(proxy_guard):
    with run_server(proxy_guard, exposes_scores=True) as server:
        response = server.post_audio(CLEAN_WAV)
    record = response.json()["earguard"]
    assert float(response.headers["X-Earguard-P-Value"]) == record["p_value"]
    assert record["words"][0]["confidence"] > 0


@pytest.mark.parametrize(
    ("upstream_status", "expected_status", "expected_headers"),
    [
        (429, 429, {"retry-after": "17"}),
        (503, 503, {"retry-after": "17"}),
        (404, 404, {}),
        (405, 502, {"x-should-retry": "false"}),
        (500, 502, {}),
    ],
)
def test_upstream_error_keeps_reason(
    mock_recognizer, proxy, caplog, upstream_status, expected_status, expected_headers
):
    mock_recognizer.text = None
    mock_recognizer.error_status = upstream_status
    mock_recognizer.response_headers = {"Retry-After": "17"}
    mock_recognizer.response_fields = {"error": {"message": "the reason"}}
    response = proxy.post_audio(CLEAN_WAV)
    assert response.status_code == expected_status
    assert {name: value for name, value in response.headers.items() if "retry" in name} == expected_headers
    assert response.json()["error"]["message"].endswith("the reason")
    [event] = list_log_events(caplog)
    assert event["message"].endswith("the reason")


def test_upstream_credential_error_is_not_quoted(mock_recognizer, proxy):
    mock_recognizer.text = None
    mock_recognizer.error_status = 401
    mock_recognizer.response_fields = {"error": {"message": "Incorrect key sk-12***34"}}
    with pytest.raises(openai.InternalServerError, match="credentials") as error_info:
        request_transcription(proxy, CLEAN_WAV)
    assert "sk-12" not in error_info.value.response.text


def test_rejected_requests_are_logged_once(proxy, caplog):
    proxy.post_audio(b"not audio")
    proxy.post_audio(SILENT_WAV, headers={"Origin": "null"})
    proxy.post_audio(SILENT_WAV)
    assert [event["code"] for event in list_log_events(caplog)] == ["bad_audio", "usage"]


@pytest.mark.parametrize("engine", ["openai", "wyoming"])
def test_readiness_follows_upstream(engine, monkeypatch):
    monkeypatch.setattr("earguard.serve.service._READINESS_CACHE_S", 0)
    upstream_context = run_mock_recognizer(engine, CLEAN_TEXT)
    upstream = upstream_context.__enter__()
    with run_server(Guard(upstream.asr)) as server:
        try:
            assert server.get("/readyz").status_code == 200
        finally:
            upstream_context.__exit__(None, None, None)
        assert server.get("/readyz").json() == {"status": "unavailable", "code": "remote"}
        assert server.get("/healthz").status_code == 200
    assert not upstream.clips
