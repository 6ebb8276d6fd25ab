"""A speech-to-text server for the Wyoming protocol, which Home Assistant uses."""

import asyncio
import io
import socket
import wave
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any, NamedTuple, cast

from wyoming.asr import Transcript
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info
from wyoming.ping import Pong

from earguard.audio import SAMPLE_RATE
from earguard.audio.decode import MAX_CHANNELS, MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from earguard.errors import UsageError
from earguard.recognizers.options import MAX_PHRASE_COUNT
from earguard.serve.request_log import RequestLog
from earguard.serve.service import GuardService, RequestAbandonedError, run_until_disconnect
from earguard.serve.worker import RecognizerInfo

_MAX_IDLE_EVENT_BYTES = 2**16
"""The size limit of an event's data or payload outside an upload."""
_DRAIN_CHUNK_BYTES = 2**16


class _PcmFormat(NamedTuple):
    """The format fields of an `audio-chunk` event, which are unvalidated JSON values."""

    rate: Any
    width: Any
    channels: Any


_DEFAULT_PCM_FORMAT = _PcmFormat(rate=SAMPLE_RATE, width=2, channels=1)
_PCM_FORMAT_RANGES = {"rate": (MIN_SAMPLE_RATE, MAX_SAMPLE_RATE), "width": (2, 4), "channels": (1, MAX_CHANNELS)}


class _MonitoredReader(asyncio.StreamReader):
    """A reader that signals the end of its connection, even while it has unread data."""

    def __init__(self) -> None:
        super().__init__()
        self.disconnected = asyncio.Event()

    def feed_eof(self) -> None:
        self.disconnected.set()
        super().feed_eof()

    def set_exception(self, exception: Exception) -> None:
        self.disconnected.set()
        super().set_exception(exception)


@asynccontextmanager
async def serve_wyoming(service: GuardService, server_socket: socket.socket) -> AsyncIterator[None]:
    """Accept connections within the context. On exit, close idle connections and finish the requests in progress."""
    tasks: dict[_Connection, asyncio.Task[None]] = {}

    def accept_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = _Connection(service, cast(_MonitoredReader, reader), writer)
        tasks[connection] = asyncio.create_task(connection.handle_events())
        tasks[connection].add_done_callback(lambda _: tasks.pop(connection))

    server = await asyncio.get_running_loop().create_server(
        lambda: asyncio.StreamReaderProtocol(_MonitoredReader(), accept_connection), sock=server_socket
    )
    try:
        yield
    finally:
        server.close()
        for connection, task in tasks.items():
            connection.is_closing = True
            if not connection.has_active_request:
                task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)


class _Connection:
    """One client connection, which may carry several requests in sequence.

    `readline` and `readexactly` implement the part of `asyncio.StreamReader` that `async_read_event` calls. They add
    size limits, because that function reads any length that the client declares.
    """

    def __init__(self, service: GuardService, reader: _MonitoredReader, writer: asyncio.StreamWriter) -> None:
        self.has_active_request = False
        self.is_closing = False
        self._service = service
        self._reader = reader
        self._writer = writer
        self._transcribe_data: dict[str, Any] = {}
        self._record_bytes: Callable[[int], None] | None = None
        """Set during an upload."""
        self._log = self._create_request_log()

    async def handle_events(self) -> None:
        """Process events until the client disconnects, an error occurs, or `is_closing` is set."""
        try:
            while not self.is_closing:
                await self._dispatch_event(await self._read_event())
        except (EOFError, ConnectionError, TimeoutError, RequestAbandonedError) as error:
            if self.has_active_request:
                self._service.report_abandonment(self._log, is_timeout=isinstance(error, TimeoutError))
        except Exception as error:
            code, message = self._service.report_error(error, self._log)
            # Some clients ignore an error event and keep waiting, so the connection is closed after it.
            with suppress(OSError):
                await self._write_event(Error(message, code).event())
                await self._drain_input()
        finally:
            self._writer.close()

    async def readline(self) -> bytes:
        return await self._reader.readline()

    async def readexactly(self, byte_count: int) -> bytes:
        self._service.uploads.validate_size(byte_count)
        if self._record_bytes is not None:
            self._record_bytes(byte_count)
        elif byte_count > _MAX_IDLE_EVENT_BYTES:
            raise UsageError(f"an event of more than {_MAX_IDLE_EVENT_BYTES:,} bytes must follow audio-start")
        return await self._reader.readexactly(byte_count)

    async def _dispatch_event(self, event: Event) -> None:
        if event.type == "describe":
            await self._write_event(_create_info(self._service.recognizer).event())
        elif event.type == "ping":
            await self._write_event(Pong(event.data.get("text")).event())
        elif event.type == "transcribe":
            self._transcribe_data = event.data
        elif event.type.startswith("audio-"):
            await self._handle_transcription(event)

    async def _handle_transcription(self, first_event: Event) -> None:
        service = self._service
        log = self._log = self._create_request_log()
        language = self._transcribe_data.get("language")
        engine_options = _parse_engine_options(self._transcribe_data)
        service.validate_queue_capacity()
        self.has_active_request = True
        async with service.uploads.track_upload() as self._record_bytes:
            audio = await self._receive_audio(first_event)
        self._record_bytes = None
        with service.acquire_queue_slot():
            transcription = await run_until_disconnect(
                service.transcribe_audio(audio, str(language) if language else None, engine_options, log),
                self._reader.disconnected.wait(),
            )
        # Only an empty transcript stops Home Assistant's pipeline before intent recognition.
        event = Transcript(transcription.transcript.text, language=transcription.result.language).event()
        await self._write_event(Event(event.type, event.data | {"earguard": transcription.to_record()}))
        self.has_active_request = False
        self._transcribe_data = {}

    def _create_request_log(self) -> RequestLog:
        peer_address = self._writer.get_extra_info("peername")
        return RequestLog("wyoming", peer_address[0] if peer_address else None)

    async def _receive_audio(self, event: Event) -> bytes:
        """Return the audio from `event` up to `audio-stop`, as a WAV file."""
        pcm = bytearray()
        pcm_format: _PcmFormat | None = None
        while event.type != "audio-stop":
            if event.type == "audio-chunk":
                chunk_format = _PcmFormat(*(event.data.get(name) for name in _PcmFormat._fields))
                if pcm_format is None:
                    pcm_format = chunk_format
                elif chunk_format != pcm_format:
                    raise UsageError("all audio-chunk events of a clip must have the same rate, width and channels")
                pcm += event.payload or b""
                self._service.uploads.validate_size(len(pcm))
            event = await self._read_event()
        return _encode_wav(pcm, pcm_format or _DEFAULT_PCM_FORMAT)

    async def _drain_input(self) -> None:
        """Half-close and discard the input. Closing with unread data would reset the connection and lose the error."""
        self._writer.write_eof()
        async with asyncio.timeout(self._service.limits.idle_timeout_s):
            while await self._reader.read(_DRAIN_CHUNK_BYTES):
                pass

    async def _read_event(self) -> Event:
        try:
            async with asyncio.timeout(self._service.limits.idle_timeout_s):
                event = await async_read_event(cast(asyncio.StreamReader, self))
        except AttributeError, KeyError, TypeError, RecursionError:
            # The library raises these for valid JSON that is not an event header.
            event = None
        if event is None and self._reader.at_eof():
            raise EOFError
        if event is None or not isinstance(event.type, str) or not isinstance(event.data, dict):
            raise UsageError("malformed Wyoming event")
        return event

    async def _write_event(self, event: Event) -> None:
        await asyncio.wait_for(async_write_event(event, self._writer), self._service.limits.idle_timeout_s)


def _parse_engine_options(transcribe_data: dict[str, Any]) -> dict[str, object]:
    phrase_lists = [transcribe_data.get(name) or [] for name in ("transcript_names", "transcript_terms")]
    if not all(isinstance(phrases, list) for phrases in phrase_lists):
        raise UsageError("`transcript_names` and `transcript_terms` of a transcribe event must be lists of strings")
    hotwords = [phrase for phrases in phrase_lists for phrase in phrases]
    # The names come first, because they have priority.
    return {"model": transcribe_data.get("name"), "hotwords": hotwords[:MAX_PHRASE_COUNT]}


def _encode_wav(pcm: bytearray, pcm_format: _PcmFormat) -> bytes:
    for name, value in pcm_format._asdict().items():
        minimum, maximum = _PCM_FORMAT_RANGES[name]
        if not isinstance(value, int) or not minimum <= value <= maximum:
            raise UsageError(f"the `{name}` of an audio-chunk event must be an integer from {minimum} to {maximum}")
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as wav_file:
        wav_file.setnchannels(pcm_format.channels)
        wav_file.setsampwidth(pcm_format.width)
        wav_file.setframerate(pcm_format.rate)
        wav_file.writeframes(pcm)
    return buffer.getvalue()


def _create_info(recognizer: RecognizerInfo) -> Info:
    attribution = Attribution(name="earguard", url="")
    model = AsrModel(
        name=recognizer.name,
        attribution=attribution,
        installed=True,
        description=recognizer.name,
        version=None,
        languages=recognizer.verifiable_languages,
    )
    program = AsrProgram(
        name="earguard",
        attribution=attribution,
        installed=True,
        description="Speech-to-text, guarded against attacks",
        version=version("earguard"),
        models=[model],
    )
    return Info(asr=[program])
