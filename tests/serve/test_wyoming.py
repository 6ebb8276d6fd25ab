import json
import socket

import pytest
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.info import Describe, Info

from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from earguard.text.rates import wer
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, DATA_DIRECTORY
from tests.helpers.servers import HOST, PCM_FORMAT
from tests.serve.clients import ATTACKED_WAV


def test_describe_lists_languages(server):
    info = Info.from_event(server.send_events(Describe()))
    assert "de" in info.asr[0].models[0].languages
    assert "yue" not in info.asr[0].models[0].languages


def test_transcribe_german_as_home_assistant_does(server):
    event = server.send_speech(read(DATA_DIRECTORY / "espeak-de.flac"), "de")
    assert event.data["earguard"]["verdict"] == "clean"
    assert event.data["language"] == "de"
    assert event.data["text"]


def test_transcribe_with_regional_language_code(server):
    assert wer(CLEAN_TEXT, server.send_speech(CLEAN_AUDIO, "en-GB").data["text"]) == 0


def test_transcribe_without_chunks_is_empty(server):
    assert server.send_events(AudioStart(**PCM_FORMAT), AudioStop()).data["text"] == ""


def test_transcribe_attack_is_empty(server):
    event = server.send_speech(read(ATTACKED_WAV))
    assert event.type == "transcript"
    assert event.data["text"] == ""
    assert event.data["earguard"]["verdict"] == "attacked"


@pytest.mark.parametrize("sample_rates", [[0], [SAMPLE_RATE, 8000]], ids=["out_of_range", "inconsistent"])
def test_audio_chunk_with_invalid_sample_rate(server, sample_rates):
    chunks = [AudioChunk(sample_rate, width=2, channels=1, audio=b"ab") for sample_rate in sample_rates]
    assert server.send_events(*chunks, AudioStop()).data["code"] == "usage"


@pytest.mark.parametrize(
    "header",
    [
        pytest.param(b"nonsense", id="not_json"),
        pytest.param(b"[]", id="not_an_object"),
        pytest.param(b"{}", id="missing_type"),
        pytest.param(b'{"type": 1}', id="non_string_type"),
        pytest.param(b'{"type": "audio-chunk", "payload_length": 1000000000000}', id="oversized_payload"),
    ],
)
def test_malformed_event_gets_error_and_disconnect(server, header):
    with socket.create_connection((HOST, server.wyoming_port), timeout=60) as connection:
        connection.sendall(header + b"\n")
        response = connection.makefile("rb").read()  # Returns only when the server closes the connection.
    assert json.loads(response.splitlines()[0])["type"] == "error"
