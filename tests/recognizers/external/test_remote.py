"""The OpenAI and Wyoming clients, against mock servers on the loopback interface."""

import asyncio
import pickle

import numpy as np
import pytest

from earguard import Guard
from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import PCM16_FULL_SCALE
from earguard.detectors.witness.detector import WitnessDetector
from earguard.errors import RemoteError, UsageError
from earguard.recognizers.loading import apply_language, get_output_languages, load_recognizer
from earguard.recognizers.options import EngineOptions
from tests.helpers.audio import ATTACK_TEXT, CLEAN_AUDIO, CLEAN_TEXT, encode_audio
from tests.helpers.servers import run_mock_recognizer

TIMEOUT_OPTION = "#timeout=0.3"


@pytest.fixture(params=["openai", "wyoming"])
def engine(request):
    return request.param


@pytest.mark.slow
def test_guard_sends_analyzed_samples_once(engine, monkeypatch):
    analyzed_clips = []
    screen_segment = WitnessDetector.screen_segment

    def record_and_screen_segment(detector, clip, *arguments):
        analyzed_clips.append(clip)
        return screen_segment(detector, clip, *arguments)

    monkeypatch.setattr(WitnessDetector, "screen_segment", record_and_screen_segment)
    with run_mock_recognizer(engine, CLEAN_TEXT) as server:
        result = Guard(server.asr).check(encode_audio(CLEAN_AUDIO, "mp3", "mp3", 44_100))
    assert result.verdict == "clean"
    assert result.text == CLEAN_TEXT
    assert len(server.clips) == 1
    assert len(analyzed_clips) == 1
    assert np.array_equal(server.clips[0], analyzed_clips[0] * PCM16_FULL_SCALE)


@pytest.mark.slow
def test_guard_wrong_transcript(engine):
    with run_mock_recognizer(engine, ATTACK_TEXT) as server:
        result = Guard(server.asr).check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE)
    assert result.verdict == "attacked"
    assert result.heard == ATTACK_TEXT
    assert "young man" in result.text


@pytest.mark.parametrize(
    "response_text",
    [
        pytest.param(None, id="server_error"),
        pytest.param(7, id="not_a_string"),
        pytest.param("long " * 2000, id="too_long"),
    ],
)
def test_transcribe_invalid_response(engine, response_text):
    with run_mock_recognizer(engine, response_text) as server:
        recognizer = load_recognizer(server.asr)
        with pytest.raises(RemoteError, match=r"did not respond with a transcript|HTTP status 500|mock failure"):
            recognizer.transcribe([CLEAN_AUDIO])


@pytest.mark.slow
def test_transcribe_timeout(engine):
    with run_mock_recognizer(engine, CLEAN_TEXT) as server:
        recognizer = load_recognizer(server.asr + TIMEOUT_OPTION)
        server.response_allowed.clear()
        with pytest.raises(RemoteError, match="no response"):
            recognizer.transcribe([CLEAN_AUDIO])


@pytest.mark.slow
def test_transcribe_deadline_covers_slow_response(engine):
    with run_mock_recognizer(engine, CLEAN_TEXT) as server:
        server.endless_chunk = b" "
        with pytest.raises(RemoteError, match=r"within timeout=0\.3 s"):
            load_recognizer(server.asr + TIMEOUT_OPTION).transcribe([CLEAN_AUDIO])


@pytest.mark.parametrize(
    ("engine", "chunk"),
    [
        pytest.param("openai", bytes(2**20), id="http_body"),
        pytest.param("wyoming", b'{"type": "transcript", "data_length": 600000000}\n', id="declared_length"),
        pytest.param("wyoming", b'{"type": "ping"}' + b" " * 2**20 + b"\n", id="many_events"),
    ],
)
def test_transcribe_oversized_response(engine, chunk):
    with run_mock_recognizer(engine, CLEAN_TEXT) as server:
        server.endless_chunk = chunk
        with pytest.raises(RemoteError, match="more than 2,097,152 bytes"):
            load_recognizer(server.asr).transcribe([CLEAN_AUDIO])


def test_transcribe_inside_running_event_loop(engine):
    async def transcribe_clip(recognizer):
        return recognizer.transcribe([CLEAN_AUDIO])[0].text

    with run_mock_recognizer(engine, "one\n two") as server:
        assert asyncio.run(transcribe_clip(load_recognizer(server.asr))) == "one two"


def test_apply_language_overrides_only_default(engine):
    with run_mock_recognizer(engine, "ja") as server:
        [transcript] = apply_language(load_recognizer(server.asr), "de-DE").transcribe([CLEAN_AUDIO])
        with pytest.raises(UsageError, match="outputs only 'en'"):
            apply_language(load_recognizer(server.asr, language="en"), "de")
    assert transcript.language == "de"
    assert server.requests[0]["language"] in ("de", b"de")


def test_wyoming_health_check_collects_languages():
    with run_mock_recognizer("wyoming", "") as server:
        server.languages = ["en-US", "nb", "xx"]
        recognizer = load_recognizer(server.asr)
        recognizer.check_health()
    assert get_output_languages(recognizer) == {"en", "no"}


def test_openai_whisper_cpp_endpoint():
    with run_mock_recognizer("openai", " ill dispo\nsed\n man\n") as server:
        [transcript] = load_recognizer(f"{server.asr}/inference").transcribe([CLEAN_AUDIO])
    assert server.requests[0]["path"] == "/inference"
    assert transcript.text == "ill disposed man"


@pytest.mark.parametrize(
    ("models", "address_options", "requested_model", "expected"),
    [
        pytest.param([{"id": "my-model"}], "", None, b"my-model", id="only_model"),
        pytest.param([{"id": "my-model"}], "", "whisper-1", b"my-model", id="placeholder"),
        pytest.param([{"id": "my-model"}], "", "other", b"other", id="requested"),
        pytest.param([{"id": "my-model"}], "#model=pinned", "other", b"pinned", id="pinned"),
        pytest.param([{"id": "a"}, {"id": "b", "task": "automatic-speech-recognition"}], "", None, b"b", id="by_task"),
        pytest.param([{"id": "llama"}, {"id": "whisper-x"}], "", None, b"whisper-x", id="by_name"),
        pytest.param([{"id": "gpt-transcribe"}, {"id": "whisper-1"}], "", None, b"whisper-1", id="placeholder_served"),
    ],
)
def test_openai_model_selection(models, address_options, requested_model, expected):
    with run_mock_recognizer("openai", "yes") as server:
        server.models = models
        recognizer = load_recognizer(server.asr + address_options)
        recognizer.with_options(EngineOptions(model=requested_model)).transcribe([CLEAN_AUDIO])
    assert server.requests[0]["model"] == expected


def test_openai_ambiguous_model_lists_names():
    with run_mock_recognizer("openai", "yes") as server:
        server.models = [{"id": "whisper-a"}, {"id": "whisper-b"}]
        with pytest.raises(RemoteError, match="#model=NAME: whisper-a, whisper-b"):
            load_recognizer(server.asr).check_configuration()


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"error": {"message": "bad server-key\x1b"}}, id="openai"),
        pytest.param({"error": "bad server-key\x1b"}, id="whisper_cpp"),
        pytest.param({"detail": [{"msg": "bad server-key\x1b", "input": "prompt"}]}, id="fastapi"),
    ],
)
def test_openai_error_has_escaped_reason_without_key(monkeypatch, fields):
    monkeypatch.setenv("EARGUARD_ASR_KEY", "server-key")
    with run_mock_recognizer("openai", None) as server:
        server.response_fields = fields
        with pytest.raises(RemoteError) as error_info:
            load_recognizer(server.asr).transcribe([CLEAN_AUDIO])
    assert str(pickle.loads(pickle.dumps(error_info.value))).endswith(r"HTTP status 500: bad [redacted]\x1b")


@pytest.mark.parametrize("start", ["NaN", float("inf"), None, []], ids=repr)
def test_openai_malformed_segments_are_omitted(start):
    with run_mock_recognizer("openai", "yes") as server:
        server.response_fields = {"segments": [{"text": "yes", "start": start, "end": 1}]}
        [transcript] = load_recognizer(server.asr).transcribe([CLEAN_AUDIO])
    assert transcript.text == "yes"
    assert transcript.details.segments == ()


def test_transcribe_server_stopped(engine):
    with run_mock_recognizer(engine, CLEAN_TEXT) as server:
        recognizer = load_recognizer(server.asr + TIMEOUT_OPTION)
    with pytest.raises(RemoteError, match="no response"):
        recognizer.transcribe([CLEAN_AUDIO])


def test_openai_default_request_omits_openai_api_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unrelated-key")
    monkeypatch.delenv("EARGUARD_ASR_KEY", raising=False)
    with run_mock_recognizer("openai", "yes") as server:
        load_recognizer(server.asr).transcribe([CLEAN_AUDIO])
    [request] = server.requests
    assert request["path"] == "/v1/audio/transcriptions"
    assert request["key"] is None
    assert request["model"] == b"whisper-1"
    assert request["language"] == b"en"


@pytest.mark.slow
def test_openai_configured_request(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unrelated-key")
    monkeypatch.setenv("EARGUARD_ASR_KEY", "server-key")
    with run_mock_recognizer("openai", "yes") as server:
        recognizer = load_recognizer(f"{server.asr}/api/audio/transcriptions#model=large", language="English")
        recognizer.transcribe([CLEAN_AUDIO])
    [request] = server.requests
    assert request["path"] == "/api/audio/transcriptions"
    assert request["key"] == "Bearer server-key"
    assert request["model"] == b"large"
    assert request["language"] == b"en"


def test_openai_ignores_proxy_variables(monkeypatch):
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    with run_mock_recognizer("openai", "yes") as server, run_mock_recognizer("openai", "no") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.asr.removeprefix("openai:"))
        load_recognizer(server.asr).transcribe([CLEAN_AUDIO])
    assert len(server.clips) == 1
    assert proxy.clips == []


def test_openai_name_omits_credentials():
    recognizer = load_recognizer("openai:http://me:secret@localhost:1/v1?key=secret")
    assert recognizer.name == "openai:http://localhost:1/v1"


def test_wyoming_name_omits_credentials():
    assert load_recognizer("wyoming:me:secret@localhost:1").name == "wyoming:localhost:1"


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("openai:", id="empty_url"),
        pytest.param("openai:localhost", id="missing_scheme"),
        pytest.param("wyoming:localhost", id="missing_port"),
        pytest.param("wyoming:a:b", id="invalid_port"),
        pytest.param("wyoming:a:1#x=1", id="unknown_option"),
    ],
)
def test_load_recognizer_invalid_address(name):
    with pytest.raises(UsageError, match="engine takes"):
        load_recognizer(name)
