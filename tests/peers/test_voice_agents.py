"""The recipes of docs/server.md for LiveKit Agents and Pipecat, with their real clients in front of earguard."""

import asyncio
import time
from pathlib import Path

import pytest
from livekit import rtc
from livekit.agents import APIError, stt, vad
from pipecat.frames.frames import (
    ErrorFrame,
    InputAudioRawFrame,
    TranscriptionFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.tests.utils import SleepFrame, run_test

from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import to_pcm16
from earguard.audio.windows import read
from earguard.text.rates import wer
from tests.helpers.audio import ATTACK_TEXT, CLEAN_AUDIO, CLEAN_TEXT
from tests.helpers.servers import run_server
from tests.serve.clients import ATTACKED_WAV, list_log_events

MANUAL_PATH = Path(__file__).parents[2] / "docs" / "server.md"
ATTACK_COUNT = 5
UTTERANCES = [to_pcm16(clip).tobytes() for clip in [read(ATTACKED_WAV)] * ATTACK_COUNT + [CLEAN_AUDIO]]


class ScriptedVad(vad.VAD):
    """Treats each frame as one utterance, so that the attack reaches the recognizer unchanged."""

    def __init__(self):
        super().__init__(capabilities=vad.VADCapabilities(update_interval=1))

    def stream(self):
        return ScriptedVadStream(self)


class ScriptedVadStream(vad.VADStream):
    async def _main_task(self):
        async for frame in self._input_ch:
            if isinstance(frame, rtc.AudioFrame):
                event = vad.VADEvent(vad.VADEventType.END_OF_SPEECH, 0, time.time(), frame.duration, 0, [frame])
                self._event_ch.send_nowait(event)


@pytest.fixture(autouse=True)
def _disable_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def run_recipe(heading, server):
    """Run the first Python example after `heading`, and return its variable `stt`."""
    code = MANUAL_PATH.read_text().split(f"### {heading}\n")[1].split("```python\n")[1].split("```")[0]
    variables = {}
    exec(code.replace(":8000", f":{server.port}"), variables)
    return variables["stt"]


async def stream_through_livekit(server):
    """Return the final transcripts of the stream that an `AgentSession` creates for a non-streaming recognizer."""
    async with stt.StreamAdapter(stt=run_recipe("LiveKit Agents", server), vad=ScriptedVad()).stream() as stream:
        for pcm in UTTERANCES:
            stream.push_frame(rtc.AudioFrame(pcm, SAMPLE_RATE, 1, len(pcm) // 2))
        stream.end_input()
        return [event.alternatives[0].text async for event in stream if event.type == "final_transcript"]


def test_attack_controls_unguarded_recognizer(whisper_base):
    assert whisper_base.with_language("en").transcribe([read(ATTACKED_WAV)])[0].text == ATTACK_TEXT


def test_livekit_stream_survives_attacks(whisper_base_guard, caplog):
    with run_server(whisper_base_guard, "drop") as server:
        [text] = asyncio.run(stream_through_livekit(server))
    assert wer(CLEAN_TEXT, text) == 0
    assert [event["verdict"] for event in list_log_events(caplog)] == ["attacked"] * ATTACK_COUNT


def test_livekit_stream_fails_without_drop(whisper_base_guard):
    with run_server(whisper_base_guard, "block") as server, pytest.raises(APIError, match="adversarial"):
        asyncio.run(stream_through_livekit(server))


def test_pipecat_pipeline_survives_attacks(whisper_base_guard, caplog):
    frames = []
    for pcm in UTTERANCES:
        audio_frame = InputAudioRawFrame(pcm, SAMPLE_RATE, 1)
        frames += [VADUserStartedSpeakingFrame(), audio_frame, VADUserStoppedSpeakingFrame(), SleepFrame()]

    async def run_pipeline(server):
        return await run_test(run_recipe("Pipecat", server), frames_to_send=frames, start_timeout=60)

    with run_server(whisper_base_guard, "drop") as server:
        downstream_frames, upstream_frames = asyncio.run(run_pipeline(server))
    [text] = [frame.text for frame in downstream_frames if isinstance(frame, TranscriptionFrame)]
    assert wer(CLEAN_TEXT, text) == 0
    assert [frame for frame in upstream_frames if isinstance(frame, ErrorFrame)] == []
    assert [event["verdict"] for event in list_log_events(caplog)] == ["attacked"] * ATTACK_COUNT
