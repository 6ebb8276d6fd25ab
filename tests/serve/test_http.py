import openai
import pytest

from earguard.text.rates import wer
from tests.helpers.audio import ATTACK_TEXT, CLEAN_AUDIO, CLEAN_TEXT, OTHER_AUDIO, OTHER_TEXT, WHISPER_BASE
from tests.helpers.containers import Track, mux_tracks
from tests.helpers.servers import run_server
from tests.serve.clients import ATTACKED_WAV, CLEAN_WAV, SILENT_WAV, create_openai_client, request_transcription

pytestmark = pytest.mark.slow


def test_transcription_matches_library_result(server, whisper_base_guard):
    response = request_transcription(server, CLEAN_WAV)
    expected = whisper_base_guard.check(CLEAN_WAV).to_dict()
    assert response.text == expected["text"]
    assert response.earguard["verdict"] == expected["verdict"]
    assert [word["status"] for word in response.earguard["words"]] == [word["status"] for word in expected["words"]]
    assert wer(CLEAN_TEXT, response.text) == 0


def test_transcription_verbose_json_has_decoder_statistics(server):
    [segment] = request_transcription(server, CLEAN_WAV, response_format="verbose_json", prompt="ignored").segments
    assert -1 < segment.avg_logprob < 0
    assert 0 < segment.no_speech_prob < 0.5
    assert len(segment.tokens) >= len(CLEAN_TEXT.split())


def test_translations_are_unsupported(server):
    assert "not supported" in server.post_audio(CLEAN_WAV, "/v1/audio/translations").json()["error"]["message"]


def test_transcription_srt_has_every_track_at_its_timestamp(server):
    content = mux_tracks(Track(CLEAN_AUDIO), Track(OTHER_AUDIO, get_delay_s=lambda time_s: 10))
    lines = request_transcription(server, content, response_format="srt").splitlines()
    assert lines[1::4] == ["00:00:00,000 --> 00:00:02,990", "00:00:10,000 --> 00:00:13,290"]
    assert wer(f"{CLEAN_TEXT} {OTHER_TEXT}", " ".join(lines[2::4])) < 0.2


def test_transcription_of_silence_is_empty(server):
    assert server.post_audio(SILENT_WAV).json()["text"] == ""


def test_transcription_of_attack_is_blocked_by_default(server):
    with pytest.raises(openai.UnprocessableEntityError) as error_info:
        request_transcription(server, ATTACKED_WAV, language="en")
    response = error_info.value.response
    assert error_info.value.code == "attacked"
    assert response.headers["X-Earguard-Verdict"] == "attacked"
    assert "door" not in response.text
    assert "young" not in response.text


def test_transcription_verbose_json_with_word_timestamps(proxy_guard):
    with run_server(proxy_guard) as server:
        response = request_transcription(
            server, CLEAN_WAV, response_format="verbose_json", timestamp_granularities=["word"]
        )
    openai.types.audio.TranscriptionVerbose.model_validate(response.model_dump())
    assert response.language == "english"
    assert [segment.text for segment in response.segments] == [CLEAN_TEXT]
    assert [word.word for word in response.words] == CLEAN_TEXT.split()
    assert 2 < response.words[-1].start < response.duration


@pytest.mark.parametrize(
    ("response_format", "expected"),
    [
        pytest.param("text", f"{CLEAN_TEXT}\n", id="text"),
        pytest.param("srt", f"1\n00:00:00,000 --> 00:00:02,990\n{CLEAN_TEXT}\n\n", id="srt"),
        pytest.param("vtt", f"WEBVTT\n\n00:00:00.000 --> 00:00:02.990\n{CLEAN_TEXT}\n\n", id="vtt"),
    ],
)
def test_transcription_text_formats(proxy_guard, response_format, expected):
    with run_server(proxy_guard) as server:
        assert request_transcription(server, CLEAN_WAV, response_format=response_format) == expected


def test_transcription_event_stream(proxy_guard):
    with run_server(proxy_guard) as server:
        delta_event, done_event = request_transcription(server, CLEAN_WAV, stream=True)
    assert delta_event.delta == CLEAN_TEXT
    assert done_event.text == CLEAN_TEXT


@pytest.mark.parametrize(
    ("audio", "fields", "expected_message"),
    [
        pytest.param(b"not audio", {}, "not audio", id="not_audio"),
        pytest.param(b"", {}, "empty", id="empty_file"),
        pytest.param(CLEAN_WAV, {"response_format": "xml"}, "verbose_json", id="unknown_format"),
        pytest.param(CLEAN_WAV, {"response_format": "diarized_json"}, "not supported", id="diarization"),
        pytest.param(CLEAN_WAV, {"language": "klingon"}, "language", id="unknown_language"),
        pytest.param(CLEAN_WAV, {"language": "yue"}, "language", id="language_unsupported_by_model"),
    ],
)
def test_transcription_invalid_request(server, audio, fields, expected_message):
    response = server.post_audio(audio, **fields)
    assert response.status_code == 400
    assert expected_message in response.json()["error"]["message"]


@pytest.mark.parametrize("content_type", ["application/json", "multipart/form-data"], ids=["json", "no_boundary"])
def test_transcription_invalid_content_type(server, content_type):
    assert server.post_audio(CLEAN_WAV, headers={"Content-Type": content_type}).status_code == 400


def test_check_matches_library_result(server, whisper_base_guard):
    assert server.post_audio(ATTACKED_WAV, "/v1/check").json() == whisper_base_guard.check(ATTACKED_WAV).to_dict()


@pytest.mark.parametrize(
    ("fields", "expected_verdict"),
    [
        pytest.param({"transcript": CLEAN_TEXT}, "clean", id="correct"),
        pytest.param({"transcript": ATTACK_TEXT}, "attacked", id="incorrect"),
        pytest.param({"transcript": CLEAN_TEXT, "language": "de"}, "unverified", id="non_english"),
    ],
)
def test_check_external_transcript(server, fields, expected_verdict):
    assert server.post_audio(CLEAN_WAV, "/v1/check", **fields).json()["verdict"] == expected_verdict


def test_models_lists_protected_recognizer(server):
    assert [model.id for model in create_openai_client(server).models.list()] == [WHISPER_BASE]


def test_models_retrieve_accepts_any_id(server):
    assert server.get("/v1/models/other/model").json()["id"] == WHISPER_BASE
