"""The `wyoming` engine: a client for a Wyoming speech-to-text server."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.wav import to_pcm16
from earguard.errors import UsageError
from earguard.optional_dependencies import import_optional
from earguard.recognizers.external.remote import (
    MAX_RESPONSE_BYTES,
    OVERSIZED_RESPONSE_REASON,
    RemoteRecognizer,
    UpstreamError,
)
from earguard.text.languages import normalize_language_code

_AUDIO_FORMAT = {"rate": SAMPLE_RATE, "width": 2, "channels": 1}
_CHUNK_BYTES = 2**15
_INVALID_ADDRESS_MESSAGE = "the wyoming engine takes HOST:PORT, as in wyoming:localhost:10300"


class _SizeLimitedReader:
    """The methods of `asyncio.StreamReader` that `async_read_event` calls, with a limit on their total size."""

    def __init__(self, reader: asyncio.StreamReader, recognizer_name: str) -> None:
        self._reader = reader
        self._recognizer_name = recognizer_name
        self._byte_count = 0

    async def readline(self) -> bytes:
        line = await self._reader.readline()
        self._add_bytes(len(line))
        return line

    async def readexactly(self, byte_count: int) -> bytes:
        self._add_bytes(byte_count)
        return await self._reader.readexactly(byte_count)

    def _add_bytes(self, byte_count: int) -> None:
        self._byte_count += byte_count
        if self._byte_count > MAX_RESPONSE_BYTES:
            raise UpstreamError(self._recognizer_name, OVERSIZED_RESPONSE_REASON)


class WyomingRecognizer(RemoteRecognizer):
    """A client whose address is HOST:PORT. Like Home Assistant, it opens one connection for each clip."""

    engine = "wyoming"
    supported_options = frozenset({"model", "hotwords", "keywords"})

    def _configure_client(self, address: str) -> str:
        self._event_module = import_optional("wyoming.event", "remote")
        try:
            url = urlsplit(f"//{address.removeprefix('tcp://')}")
            port = url.port
        except ValueError as error:
            raise UsageError(_INVALID_ADDRESS_MESSAGE) from error
        if not url.hostname or not port:
            raise UsageError(_INVALID_ADDRESS_MESSAGE)
        self._socket_address = (url.hostname, port)
        # The protocol has no authentication, but a user name and password in the address must not reach a log.
        return url.netloc.rpartition("@")[2]

    async def _request_transcript(self, clip: Audio) -> tuple[object, None]:
        response = await self._exchange_events(self._iter_request_events(to_pcm16(clip).tobytes()), "transcript")
        return response.get("text"), None

    async def _request_health(self) -> None:
        server_info = await self._exchange_events([self._event_module.Event("describe")], "info")
        self.supported_languages = _parse_languages(server_info) or None

    def _iter_request_events(self, pcm: bytes) -> Iterator[Any]:
        create_event = self._event_module.Event
        request_fields = {
            "name": self._requested_model,
            "language": self.language,
            "transcript_terms": [*self._options.hotwords, *self._options.keywords],
        }
        yield create_event("transcribe", {name: value for name, value in request_fields.items() if value})
        yield create_event("audio-start", _AUDIO_FORMAT)
        for start in range(0, len(pcm), _CHUNK_BYTES):
            yield create_event("audio-chunk", _AUDIO_FORMAT, pcm[start : start + _CHUNK_BYTES])
        yield create_event("audio-stop")

    async def _exchange_events(self, events: Iterable[Any], response_type: str) -> dict[str, Any]:
        """Send `events` on a new connection, and return the data of the first event of `response_type`."""
        try:
            reader, writer = await asyncio.open_connection(*self._socket_address, limit=MAX_RESPONSE_BYTES)
            try:
                for event in events:
                    await self._event_module.async_write_event(event, writer)
                return await self._read_response(_SizeLimitedReader(reader, self.name), response_type)
            finally:
                writer.transport.abort()
        except OSError as error:
            # asyncio's message contains the address, which clients of the proxy must not receive.
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else type(error).__name__
            raise UpstreamError(self.name, f"gave no response: {cause}") from None

    async def _read_response(self, reader: _SizeLimitedReader, response_type: str) -> dict[str, Any]:
        # The library raises these for a truncated event, and for valid JSON that is not an event.
        with suppress(EOFError, AttributeError, KeyError, TypeError, ValueError, RecursionError):
            while (event := await self._event_module.async_read_event(reader)) is not None:
                if event.type == "error":
                    raise UpstreamError(self.name, f"responded with an error: {event.data.get('text')}")
                if event.type == response_type:
                    return dict(event.data)
        raise UpstreamError(self.name, f"closed the connection or sent a malformed event before its {response_type}")


def _parse_languages(server_info: dict[str, Any]) -> frozenset[str]:
    """Return the language codes in the data of an `info` event, or an empty set if it is malformed."""
    try:
        models = [model for program in server_info["asr"] for model in program["models"]]
        tags = [str(tag) for model in models for tag in model["languages"]]
    except KeyError, TypeError:
        return frozenset()
    codes = set()
    for tag in tags:
        with suppress(UsageError):
            codes.add(normalize_language_code(tag))
    return frozenset(codes)
