"""The order and the cancellation of checks. Events, not timings, establish what waits for what."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from wyoming.event import write_event

from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import encode_wav
from earguard.serve.scheduler import CheckCancelledError, Lane, ScheduledCheck
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, make_silence
from tests.helpers.servers import HOST, create_speech_events, run_server, wait_until
from tests.serve.clients import CLEAN_WAV, SILENT_WAV, get_queue_size, list_log_events, open_upload

LONG_AUDIO = np.resize(CLEAN_AUDIO, 120 * SAMPLE_RATE)
LONG_WAV = encode_wav(LONG_AUDIO)


def create_long_check(lane):
    return ScheduledCheck(lane, is_long=True, yields_during_io=False)


@contextmanager
def open_wyoming_request(server, clip):
    with socket.create_connection((HOST, server.wyoming_port)) as connection, connection.makefile("wb") as stream:
        for event in create_speech_events(clip):
            write_event(event.event(), stream)
        yield


def test_lane_alternates_long_checks_by_segment():
    lane = Lane()
    segment_order = []

    def run_check(name, check):
        with check.occupy_lane():
            for _ in range(2):
                segment_order.append(name)
                check.end_segment(0)

    with ThreadPoolExecutor() as executor, create_long_check(lane).occupy_lane():
        for name in "ab":
            executor.submit(run_check, name, create_long_check(lane))
        wait_until(lambda: len(lane.waiting_tickets) == 2)
    assert segment_order == list("abab")


def test_lane_cancels_waiting_check_immediately():
    lane = Lane()
    check = create_long_check(lane)
    with ThreadPoolExecutor() as executor, create_long_check(lane).occupy_lane():
        future = executor.submit(check.occupy_lane().__enter__)
        wait_until(lambda: lane.waiting_tickets)
        check.cancel()
        assert isinstance(future.exception(60), CheckCancelledError)


@pytest.mark.slow
@pytest.mark.parametrize("blocked_audio", [CLEAN_WAV, LONG_WAV], ids=["short", "long"])
def test_short_clip_does_not_wait_for_blocked_upstream_call(mock_recognizer, proxy_guard, blocked_audio):
    mock_recognizer.response_allowed.clear()
    with run_server(proxy_guard) as server, open_upload(server, blocked_audio):
        wait_until(lambda: mock_recognizer.clips)
        assert server.post_audio(CLEAN_WAV, "/v1/check", transcript=CLEAN_TEXT).json()["verdict"] == "clean"
        assert get_queue_size(server) == 1


@pytest.mark.slow
def test_long_clips_cannot_fill_queue(mock_recognizer, proxy_guard):
    mock_recognizer.response_allowed.clear()
    with (
        run_server(proxy_guard, max_queue_size=4) as server,
        open_upload(server, LONG_WAV),
        open_upload(server, LONG_WAV),
        open_upload(server, LONG_WAV),
    ):
        wait_until(lambda: get_queue_size(server) == 3 and mock_recognizer.clips)
        assert server.post_audio(LONG_WAV).status_code == 429
        assert server.post_audio(SILENT_WAV).status_code == 200


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["http", "wyoming"])
def test_abandoned_request_stops_during_upstream_call(mock_recognizer, proxy_guard, caplog, protocol):
    mock_recognizer.response_allowed.clear()
    with run_server(proxy_guard) as server:
        with open_upload(server, LONG_WAV) if protocol == "http" else open_wyoming_request(server, LONG_AUDIO):
            wait_until(lambda: mock_recognizer.clips)
        wait_until(lambda: get_queue_size(server) == 0, timeout_s=30)
    assert len(mock_recognizer.clips) == 1
    assert [event["code"] for event in list_log_events(caplog)] == ["abandoned"]
    assert [record for record in caplog.records if record.exc_info] == []


@pytest.mark.slow
def test_abandoned_external_transcript_stops_at_next_progress_call(proxy_guard, monkeypatch):
    is_started = threading.Event()
    is_cancelled = threading.Event()
    progress_calls = []
    cancel, end_segment = ScheduledCheck.cancel, ScheduledCheck.end_segment

    def cancel_and_notify(check):
        cancel(check)
        is_cancelled.set()

    def end_segment_after_cancellation(check, processed_s):
        progress_calls.append(processed_s)
        is_started.set()
        is_cancelled.wait(60)
        end_segment(check, processed_s)

    monkeypatch.setattr(ScheduledCheck, "cancel", cancel_and_notify)
    monkeypatch.setattr(ScheduledCheck, "end_segment", end_segment_after_cancellation)
    with run_server(proxy_guard) as server:
        with open_upload(server, encode_wav(make_silence(100)), "/v1/check", transcript="..."):
            assert is_started.wait(60)
        wait_until(lambda: get_queue_size(server) == 0)
    assert len(progress_calls) == 1
