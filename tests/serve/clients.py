"""Uploads and client functions for the server tests."""

import json
import re
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import httpx2
import openai

from earguard.audio.wav import encode_wav
from tests.helpers.audio import CLEAN_TEXT, SAMPLES_DIRECTORY, make_silence
from tests.helpers.servers import HOST

CLEAN_WAV = (SAMPLES_DIRECTORY / "clean.wav").read_bytes()
ATTACKED_WAV = (SAMPLES_DIRECTORY / "attacked.wav").read_bytes()
SILENT_WAV = encode_wav(make_silence(0.1))
UNSPOKEN_TEXT = f"{CLEAN_TEXT} \N{GRINNING FACE}"
"""A transcript of `CLEAN_WAV` whose verdict is `unverified`."""


def create_openai_client(server):
    http_client = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0, http_client=http_client)


def request_transcription(server, audio, **options):
    """Request a transcription through OpenAI's client library."""
    transcriptions = create_openai_client(server).audio.transcriptions
    return transcriptions.create(file=("clip.wav", audio), model="whisper-1", **options)


def get_metric(server, name):
    return float(re.search(rf"^earguard_{name} (.*)", server.get("/metrics").text, re.MULTILINE)[1])


def get_queue_size(server):
    return get_metric(server, "queue")


@contextmanager
def open_upload(server, audio, path="/v1/audio/transcriptions", sent_byte_count=None, **fields):
    """Send a request, or the start of its body, and yield the connection without reading the response."""
    request = httpx2.Request("POST", server.url, files={"file": ("clip.wav", audio)}, data=fields)
    body = request.read()
    with closing(HTTPConnection(HOST, server.port, timeout=60)) as connection:
        connection.request("POST", path, body[:sent_byte_count], dict(request.headers))
        yield connection


def list_log_events(caplog):
    return [json.loads(record.getMessage()) for record in caplog.records if record.name == "earguard.serve"]
