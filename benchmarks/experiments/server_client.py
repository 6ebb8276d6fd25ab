"""The HTTP client and the recordings of the server's benchmarks."""

import json
from contextlib import closing, suppress
from http.client import HTTPConnection
from itertools import islice
from typing import Any, NamedTuple

from benchmarks.data import concatenate_with_pauses, iter_clips_by_duration, load_clips
from benchmarks.upstreams import HOST
from earguard.audio import Audio

CHECK_ROUTE = "/v1/check"
TRANSCRIPTION_ROUTE = "/v1/audio/transcriptions"

_REQUEST_TIMEOUT_S = 900
_MULTIPART_BOUNDARY = "0a1b2c"
_COMMAND_RANGE_S = (2.5, 3.5)
_LONG_RECORDING_SPEECH_S = 275
"""With the pauses, this gives about 5 minutes."""


class Response(NamedTuple):
    status: int
    body: dict[str, Any]


class Recording(NamedTuple):
    audio: Audio
    text: str


def load_commands(count: int) -> list[Audio]:
    """Return up to `count` utterances of about 3 s."""
    return [clip.read_audio() for clip in islice(iter_clips_by_duration("test", "read", *_COMMAND_RANGE_S), count)]


def load_long_recording() -> Recording:
    clips = []
    speech_s = 0.0
    for clip in load_clips("test", "read"):
        if speech_s >= _LONG_RECORDING_SPEECH_S:
            break
        clips.append(clip)
        speech_s += clip.duration_s
    audio = concatenate_with_pauses([clip.read_audio() for clip in clips], seed=0)
    return Recording(audio, " ".join(clip.entry.text or "" for clip in clips))


def open_connection(port: int) -> HTTPConnection:
    return HTTPConnection(HOST, port, _REQUEST_TIMEOUT_S)


def post_file(port: int, file: bytes, route: str = TRANSCRIPTION_ROUTE) -> Response:
    with closing(open_connection(port)) as connection:
        upload_file(connection, file, route)
        response = connection.getresponse()
        return Response(response.status, json.loads(response.read()))


def upload_file(
    connection: HTTPConnection, file: bytes, route: str = TRANSCRIPTION_ROUTE, uploaded_fraction: float = 1.0
) -> None:
    """Send a multipart request that declares its full length, but only `uploaded_fraction` of the body."""
    opening = f'--{_MULTIPART_BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    body = opening.encode() + file + f"\r\n--{_MULTIPART_BOUNDARY}--\r\n".encode()
    headers = {
        "Content-Type": f"multipart/form-data; boundary={_MULTIPART_BOUNDARY}",
        "Content-Length": str(len(body)),
    }
    # The server may reject the request before the upload ends.
    with suppress(ConnectionError):
        connection.request("POST", route, body[: round(uploaded_fraction * len(body))], headers)


def get_route(port: int, route: str) -> tuple[int, str]:
    with closing(open_connection(port)) as connection:
        connection.request("GET", route)
        response = connection.getresponse()
        return response.status, response.read().decode()


def get_queue_size(port: int) -> int:
    _, metrics = get_route(port, "/metrics")
    [line] = [line for line in metrics.splitlines() if line.startswith("earguard_queue ")]
    return round(float(line.split()[1]))
