"""Recognizer arguments, argument validation, threads and `check_async`."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from earguard import EarguardError, Guard
from earguard.audio import SAMPLE_RATE
from earguard.errors import UsageError
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, OTHER_AUDIO, make_silence
from tests.helpers.servers import run_mock_recognizer


def transcribe_clean_clip(samples):
    return CLEAN_TEXT


@pytest.mark.parametrize(
    "arguments",
    [
        {"asr": 3},
        {"asr": None},
        {"asr": dict},
        {"asr": torch.nn.Identity()},
        {"detector": None},
        {"profile": 3},
        {"language": ["en"]},
        {"seed": "1"},
        {"critical_words": None},
        {"engine_options": "beam_size=5"},
        {"engine_options": {"beams": 5}},
        {"engine_options": {"beam_size": 0}},
    ],
    ids=str,
)
def test_guard_invalid_argument(arguments):
    with pytest.raises(EarguardError, match=r"asr|detector|profile|language|seed|critical_words|engine.option|beam"):
        Guard(**arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"transcript": b"text"},
        {"language": 1},
        {"sample_rate": "16000"},
        {"on_progress": True},
        {"engine_options": {"prompt": "a"}, "transcript": "text"},
    ],
    ids=str,
)
def test_check_invalid_argument(arguments):
    with pytest.raises(UsageError, match=next(iter(arguments))):
        Guard().check(CLEAN_AUDIO, **arguments)


def test_guard_unsupported_engine_option():
    with pytest.raises(UsageError, match="does not support the engine option `beam_size`"):
        Guard(transcribe_clean_clip, engine_options={"beam_size": 5}).load()


@pytest.mark.slow
def test_guard_function():
    guard = Guard(transcribe_clean_clip)
    assert guard.check(CLEAN_AUDIO, sample_rate=SAMPLE_RATE).verdict == "clean"
    assert guard.get_recognizer().name == f"python:{__name__}:transcribe_clean_clip"


@pytest.mark.slow
def test_check_engine_options_apply_to_one_call():
    with run_mock_recognizer("openai", CLEAN_TEXT) as server:
        guard = Guard(server.asr, engine_options={"prompt": "default", "hotwords": "Dashwood"})
        for options in ({"prompt": "override"}, None):
            guard.check(CLEAN_AUDIO[:8000], sample_rate=SAMPLE_RATE, engine_options=options)
    assert [request["prompt"] for request in server.requests] == [b"override", b"default"]
    assert [request["hotwords"] for request in server.requests] == [b"Dashwood"] * 2


@pytest.mark.uncached
def test_check_from_threads_matches_sequential_results(whisper_tiny):
    clips = [CLEAN_AUDIO[:SAMPLE_RATE], OTHER_AUDIO[: 2 * SAMPLE_RATE]]
    guard = Guard(whisper_tiny, language="en")

    def check_clip(clip):
        return guard.check(clip, sample_rate=SAMPLE_RATE)

    with ThreadPoolExecutor(len(clips)) as executor:
        results = list(executor.map(check_clip, clips))
    assert results == [check_clip(clip) for clip in clips]


@pytest.mark.slow
def test_check_from_threads_never_overlaps_calls_of_function():
    lock = threading.Lock()

    def transcribe_exclusively(samples):
        assert lock.acquire(blocking=False)
        time.sleep(0.1)
        lock.release()
        return CLEAN_TEXT

    guard = Guard(transcribe_exclusively)
    with ThreadPoolExecutor(2) as executor:
        results = list(executor.map(lambda clip: guard.check(clip, sample_rate=SAMPLE_RATE), [CLEAN_AUDIO] * 2))
    assert [result.verdict for result in results] == ["clean", "clean"]


@pytest.mark.slow
def test_check_async_keeps_event_loop_responsive():
    has_loop_run = threading.Event()

    def transcribe_after_loop(samples):
        assert has_loop_run.wait(60)
        return CLEAN_TEXT

    async def check_clip():
        asyncio.get_running_loop().call_soon(has_loop_run.set)
        return await Guard(transcribe_after_loop).check_async(CLEAN_AUDIO, sample_rate=SAMPLE_RATE)

    assert asyncio.run(check_clip()).text == CLEAN_TEXT


@pytest.mark.slow
def test_check_async_cancellation_stops_after_segment():
    is_started = threading.Event()
    is_cancelled = threading.Event()
    progress_calls = []

    def wait_for_cancellation(processed_s):
        progress_calls.append(processed_s)
        is_started.set()
        is_cancelled.wait(60)

    async def start_and_cancel_check():
        guard = Guard(transcribe_clean_clip)
        check = guard.check_async(make_silence(100), sample_rate=SAMPLE_RATE, on_progress=wait_for_cancellation)
        task = asyncio.create_task(check)
        await asyncio.to_thread(is_started.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        is_cancelled.set()

    asyncio.run(start_and_cancel_check())  # It joins the executor's thread.
    assert len(progress_calls) == 1
