"""The response policy, limits, queue and quarantine, with a mock recognizer behind the guard."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from wyoming.audio import AudioChunk, AudioStart

from earguard import Guard
from earguard.serve.quarantine import Quarantine
from tests.helpers.audio import ATTACK_TEXT, CLEAN_AUDIO, encode_audio, make_silence
from tests.helpers.servers import HOST, PCM_FORMAT, run_server, wait_until
from tests.serve.clients import (
    ATTACKED_WAV,
    CLEAN_WAV,
    SILENT_WAV,
    UNSPOKEN_TEXT,
    get_metric,
    get_queue_size,
    open_upload,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("action", "expected_text"), [("restore", "young man"), ("flag", ATTACK_TEXT)], ids=["restore", "flag"]
)
def test_attack_action_returns_text(mock_recognizer, proxy_guard, action, expected_text):
    mock_recognizer.text = ATTACK_TEXT
    with run_server(proxy_guard, action) as server:
        response = server.post_audio(CLEAN_WAV, response_format="srt")
    assert expected_text in response.text
    assert response.headers["X-Earguard-Verdict"] == "attacked"


@pytest.mark.parametrize("action", ["restore", "flag"])
def test_unverified_clip_fails_closed(mock_recognizer, action):
    mock_recognizer.text = UNSPOKEN_TEXT
    with run_server(Guard(mock_recognizer.asr), action) as server:
        assert server.post_audio(CLEAN_WAV).json()["error"]["code"] == "unverified"
        assert server.send_speech(CLEAN_AUDIO).data["text"] == ""


@pytest.mark.parametrize("action", ["restore", "flag"])
def test_recognizer_error_fails_closed(mock_recognizer, proxy_guard, action):
    mock_recognizer.text = None
    with run_server(proxy_guard, action) as server:
        response = server.post_audio(CLEAN_WAV)
        event = server.send_speech(CLEAN_AUDIO)
    assert response.status_code == 502
    assert HOST not in response.text
    assert event.type == "error"


def test_limits_reject_before_recognition(mock_recognizer, proxy_guard):
    long_flac = encode_audio(make_silence(100), "flac", "flac")
    high_rate_flac = encode_audio(make_silence(40), "flac", "flac", 192_000)
    large_chunk = AudioChunk(**PCM_FORMAT, audio=bytes(50_000))
    with run_server(proxy_guard, max_bytes=90_000, max_duration_s=60) as server:
        assert server.post_audio(CLEAN_WAV).status_code == 413
        assert server.post_audio(bytes(3 * 2**20)).status_code == 413
        assert server.post_audio(long_flac).status_code == 413
        assert "samples" in server.post_audio(high_rate_flac).text
        assert server.send_events(AudioStart(**PCM_FORMAT), large_chunk, large_chunk).type == "error"
    assert not mock_recognizer.clips


def test_queue_full_rejects_uploads_but_not_health_checks(mock_recognizer, proxy_guard):
    mock_recognizer.response_allowed.clear()
    with run_server(proxy_guard, max_queue_size=2) as server, ThreadPoolExecutor() as executor:
        futures = [executor.submit(server.post_audio, CLEAN_WAV) for _ in range(2)]
        wait_until(lambda: get_queue_size(server) == 2)
        response = server.post_audio(SILENT_WAV)
        assert response.status_code == 429
        assert response.headers["Retry-After"] == "1"
        assert server.send_events(AudioStart(**PCM_FORMAT)).data["code"] == "busy"
        assert server.get("/healthz").status_code == 200

        mock_recognizer.response_allowed.set()
        assert [future.result().status_code for future in futures] == [200, 200]
        assert 'earguard_clips_total{verdict="clean"} 2' in server.get("/metrics").text


def test_queue_slot_released_after_disconnect(mock_recognizer, proxy_guard):
    mock_recognizer.response_allowed.clear()
    with run_server(proxy_guard) as server, ThreadPoolExecutor() as executor:
        blocked_request = executor.submit(server.post_audio, CLEAN_WAV)
        wait_until(lambda: mock_recognizer.clips)
        with open_upload(server, CLEAN_WAV, "/v1/check"):
            wait_until(lambda: len(mock_recognizer.clips) == 2)
        wait_until(lambda: get_queue_size(server) == 1)

        mock_recognizer.response_allowed.set()
        assert blocked_request.result().status_code == 200


def test_stalled_upload_times_out(mock_recognizer, proxy_guard):
    with (
        run_server(proxy_guard, idle_timeout_s=0.1) as server,
        open_upload(server, CLEAN_WAV, sent_byte_count=100) as connection,
    ):
        assert connection.getresponse().status == 408
        assert get_metric(server, "uploads") == 0
    assert not mock_recognizer.clips


def test_stalled_uploads_cannot_fill_queue(proxy_guard):
    with run_server(proxy_guard, max_queue_size=1, max_upload_count=3) as server, ExitStack() as stack:
        connections = []
        for upload_count in range(1, 4):
            connections.append(stack.enter_context(open_upload(server, CLEAN_WAV, sent_byte_count=100)))
            wait_until(lambda expected=upload_count: get_metric(server, "uploads") == expected)
        assert server.post_audio(SILENT_WAV).status_code == 200
        assert connections[0].getresponse().status == 408


def test_stalled_uploads_are_evicted_at_memory_limit(proxy_guard):
    large_file = bytes(2**20)
    with run_server(proxy_guard, max_queue_size=1, max_bytes=2**20) as server, ExitStack() as stack:
        connections = [stack.enter_context(open_upload(server, large_file, sent_byte_count=10**6)) for _ in range(3)]
        wait_until(lambda: "abandoned" in server.get("/metrics").text)
        assert get_metric(server, "uploads") == len(connections) - 1
        assert server.post_audio(SILENT_WAV).status_code == 200


def test_quarantine_stores_only_flagged_clips(mock_recognizer, proxy_guard, tmp_path):
    with run_server(proxy_guard, quarantine=Quarantine(tmp_path)) as server:
        server.post_audio(CLEAN_WAV)
        assert not any(tmp_path.iterdir())
        mock_recognizer.text = ATTACK_TEXT
        server.post_audio(ATTACKED_WAV)
    audio_path, record_path = sorted(tmp_path.iterdir())
    assert audio_path.read_bytes() == ATTACKED_WAV
    assert audio_path.stat().st_mode & 0o077 == 0
    assert json.loads(record_path.read_text())["heard"] == ATTACK_TEXT
