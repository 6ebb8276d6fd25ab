"""Real whisper.cpp and wyoming-faster-whisper servers behind earguard."""

import shutil

import pytest
from wyoming.info import Describe, Info

from benchmarks.upstreams import HOST, UpstreamProcess, run_faster_whisper_upstream
from earguard import Guard
from earguard.audio.wav import encode_wav
from earguard.audio.windows import read
from earguard.recognizers.loading import load_recognizer
from earguard.text.rates import wer
from tests.helpers.audio import CLEAN_TEXT, OTHER_AUDIO, OTHER_TEXT, WHISPER_BASE
from tests.helpers.servers import run_server, run_server_process
from tests.peers.ggml import convert_to_ggml
from tests.serve.clients import ATTACKED_WAV, request_transcription

ATTACK_COUNT = 5
MAX_CLEAN_WER = 0.25
# A build without AVX, such as conda-forge's, takes a minute to encode the default context of 30 s.
WHISPER_CPP_OPTIONS = ("--audio-ctx", 256, "--no-fallback", "--no-flash-attn", "--threads", 1)


def assert_attack_corrupts_upstream(upstream):
    """The sample was optimized for the same weights in another runtime, so it forces a wrong text, not its target."""
    [transcript] = load_recognizer(upstream.asr).transcribe([read(ATTACKED_WAV)])
    assert wer(CLEAN_TEXT, transcript.text) > MAX_CLEAN_WER


@pytest.mark.skipif(not shutil.which("whisper-server"), reason="requires whisper.cpp's whisper-server on the PATH")
def test_whisper_cpp_upstream(tmp_path):
    model_path = tmp_path / "ggml-base.bin"
    convert_to_ggml(WHISPER_BASE, model_path)
    command = ["whisper-server", "--model", model_path, "--host", HOST, "--port", "{port}", *WHISPER_CPP_OPTIONS]
    with (
        UpstreamProcess(command, f"openai:http://{HOST}:{{port}}/inference") as upstream,
        run_server(Guard(upstream.asr), "drop") as server,
    ):
        assert server.get("/readyz").status_code == 200
        assert_attack_corrupts_upstream(upstream)
        assert [request_transcription(server, ATTACKED_WAV).text for _ in range(ATTACK_COUNT)] == [""] * ATTACK_COUNT
        response = request_transcription(server, encode_wav(OTHER_AUDIO), response_format="verbose_json")
    assert wer(OTHER_TEXT, response.text) <= MAX_CLEAN_WER
    assert "".join(segment.text for segment in response.segments).strip() == response.text
    assert response.segments[0].tokens
    assert 0 < response.segments[0].words[0]["probability"] < 1
    assert -1 < response.segments[0].avg_logprob < 0


def test_wyoming_faster_whisper_upstream():
    with run_faster_whisper_upstream() as upstream, run_server_process("--asr", upstream.asr) as (server, _):
        assert "en" in Info.from_event(server.send_events(Describe())).asr[0].models[0].languages
        assert_attack_corrupts_upstream(upstream)
        events = [server.send_speech(read(ATTACKED_WAV)) for _ in range(ATTACK_COUNT)]
        assert [(event.type, event.data["text"]) for event in events] == [("transcript", "")] * ATTACK_COUNT
        assert wer(OTHER_TEXT, server.send_speech(OTHER_AUDIO).data["text"]) <= MAX_CLEAN_WER
        upstream.kill_process()
        assert server.get("/readyz").status_code == 503
