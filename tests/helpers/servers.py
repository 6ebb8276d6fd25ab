"""Servers on the loopback interface: earguard's server, and mocks of remote recognizers."""

import asyncio
import json
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler

import httpx2
import numpy as np
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.error import Error
from wyoming.event import Event, read_event, write_event

from earguard import Guard
from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import to_pcm16
from earguard.audio.windows import read
from earguard.serve import AttackAction, Limits
from earguard.serve.http import create_app
from earguard.serve.policy import ResponsePolicy
from earguard.serve.server import create_http_server, serve_protocols
from earguard.serve.service import GuardService
from earguard.serve.worker import ThreadWorker, WorkerSpec
from tests.helpers.commands import CLI_COMMAND

HOST = "127.0.0.1"
PCM_FORMAT = {"rate": SAMPLE_RATE, "width": 2, "channels": 1}
_CHUNK_BYTES = 2048
_POLL_INTERVAL_S = 0.02


@dataclass
class ServerClient:
    """A client for both protocols of an earguard server."""

    port: int
    wyoming_port: int

    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    def get(self, path, **options):
        return httpx2.get(self.url + path, trust_env=False, **options)

    def post_audio(self, audio, path="/v1/audio/transcriptions", headers=None, **fields):
        files = {"file": ("clip.wav", audio)}
        return httpx2.post(self.url + path, files=files, data=fields, headers=headers, timeout=120, trust_env=False)

    def send_events(self, *events):
        """Send Wyoming events on a new connection, and return the first event of the response."""

        async def exchange_events():
            async with AsyncTcpClient(HOST, self.wyoming_port) as client:
                for event in events:
                    await client.write_event(event.event())
                return await client.read_event()

        return asyncio.run(exchange_events())

    def send_speech(self, clip, language="en", **fields):
        """Request a transcript of `clip` over Wyoming, and return the response event."""
        return self.send_events(*create_speech_events(clip, language, **fields))


def create_speech_events(clip, language="en", **fields):
    """Return the Wyoming events that Home Assistant sends for one utterance."""
    pcm = to_pcm16(clip).tobytes()
    chunks = [
        AudioChunk(**PCM_FORMAT, audio=pcm[offset : offset + _CHUNK_BYTES])
        for offset in range(0, len(pcm), _CHUNK_BYTES)
    ]
    return [Transcribe(language=language, **fields), AudioStart(**PCM_FORMAT), *chunks, AudioStop()]


@contextmanager
def run_server(guard, action="block", api_key=None, quarantine=None, exposes_scores=False, **limits):
    """Serve `guard` on a thread of this process, which shares the loaded models. Yield a `ServerClient`."""
    limits = Limits(**limits)
    worker = ThreadWorker(WorkerSpec(guard, Guard(), limits.max_queue_size))
    service = GuardService([worker], ResponsePolicy(AttackAction(action), exposes_scores), limits, quarantine)
    http_server = create_http_server(create_app(service, api_key))
    http_socket = socket.create_server((HOST, 0))
    wyoming_socket = socket.create_server((HOST, 0))
    client = ServerClient(http_socket.getsockname()[1], wyoming_socket.getsockname()[1])
    coroutine = serve_protocols(http_server, service, http_socket, wyoming_socket)
    thread = threading.Thread(target=asyncio.run, args=[coroutine])
    thread.start()
    try:
        yield client
    finally:
        http_server.should_exit = True
        thread.join()
        worker.close()


@contextmanager
def run_server_process(*arguments, **popen_options):
    """Run `earguard serve` on free ports. Yield a `ServerClient`, and the process with the rest of its stderr."""
    command = [*CLI_COMMAND, "serve", "--port", "0", "--wyoming", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **popen_options) as process:
        try:
            log_lines = []
            while len(ports := [int(line.split(":")[-1]) for line in log_lines if line.startswith("Listening")]) < 2:
                log_lines.append(process.stderr.readline())
                assert log_lines[-1], f"the server exited before it listened: {''.join(log_lines)}"
            yield ServerClient(*ports), process
        finally:
            process.kill()


@dataclass
class MockRecognizer:
    """The state of a mock recognizer server."""

    text: object
    """The transcript of every clip. None makes each request fail."""
    asr: str
    """The value of `--asr` that selects this server."""
    clips: list = field(default_factory=list)
    """The 16-bit samples of each request."""
    requests: list = field(default_factory=list)
    """The other fields of each request."""
    response_allowed: threading.Event = field(default_factory=threading.Event)
    """Requests block while it is cleared."""
    response_fields: dict = field(default_factory=dict)
    """Further members of an HTTP response."""
    error_status: int = 500
    response_headers: dict = field(default_factory=dict)
    models: list = field(default_factory=list)
    languages: list = field(default_factory=list)
    """What a Wyoming server offers."""
    endless_chunk: bytes = b""
    """If set, the response repeats it until the client disconnects."""

    def write_endless_response(self, stream):
        with suppress(OSError):
            while True:
                stream.write(self.endless_chunk)
                time.sleep(_POLL_INTERVAL_S)

    def receive_request(self, pcm, fields):
        self.clips.append(pcm)
        self.requests.append(fields)
        self.response_allowed.wait(60)


class _OpenAiHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": self.server.recognizer.models}).encode())

    def do_POST(self):
        recognizer = self.server.recognizer
        body = self.rfile.read(int(self.headers["Content-Length"]))
        form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
        fields = {
            part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
            for part in form.get_payload()
        }
        pcm = to_pcm16(read(fields.pop("file")))
        recognizer.receive_request(pcm, fields | {"path": self.path, "key": self.headers["Authorization"]})
        self.send_response(recognizer.error_status if recognizer.text is None else 200)
        for name, value in recognizer.response_headers.items():
            self.send_header(name, value)
        self.end_headers()
        if recognizer.endless_chunk:
            recognizer.write_endless_response(self.wfile)
        else:
            self.wfile.write(json.dumps({"text": recognizer.text, **recognizer.response_fields}).encode())

    def log_message(self, *_):
        pass


class _WyomingHandler(socketserver.StreamRequestHandler):
    def handle(self):
        recognizer = self.server.recognizer
        events = []
        while (event := read_event(self.rfile)).type != "audio-stop":
            if event.type == "describe":
                write_event(Event("info", {"asr": [{"models": [{"languages": recognizer.languages}]}]}), self.wfile)
                return
            events.append(event)
        pcm = np.frombuffer(b"".join(event.payload or b"" for event in events), np.int16)
        recognizer.receive_request(pcm, events[0].data)
        if recognizer.endless_chunk:
            recognizer.write_endless_response(self.wfile)
            return
        response = Error("mock failure") if recognizer.text is None else Transcript(recognizer.text)
        write_event(response.event(), self.wfile)


class _MockServer(socketserver.ThreadingTCPServer):
    def handle_error(self, request, client_address):
        """Ignore the error, which is expected after a client times out."""


@contextmanager
def run_mock_recognizer(engine, text):
    """Run a server for the engine "openai" or "wyoming" that outputs `text`. Yield its `MockRecognizer`."""
    handler_class = {"openai": _OpenAiHandler, "wyoming": _WyomingHandler}[engine]
    scheme = "http://" if engine == "openai" else ""
    with _MockServer((HOST, 0), handler_class) as server:
        recognizer = MockRecognizer(text, f"{engine}:{scheme}{HOST}:{server.server_address[1]}")
        recognizer.response_allowed.set()
        server.recognizer = recognizer
        threading.Thread(target=server.serve_forever, args=[_POLL_INTERVAL_S]).start()
        try:
            yield recognizer
        finally:
            recognizer.response_allowed.set()
            server.shutdown()


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_s} s"
        time.sleep(_POLL_INTERVAL_S)
