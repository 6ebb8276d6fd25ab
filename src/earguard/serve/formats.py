"""The response formats of OpenAI's transcription API."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from fastapi.responses import JSONResponse, PlainTextResponse, Response

from earguard.recognizers.details import EngineSegment, EngineWord
from earguard.report.subtitles import TEXT_FORMATTERS
from earguard.serve.policy import TranscriptionResponse
from earguard.text.languages import get_language_name

RESPONSE_FORMATS = ("json", "verbose_json", *TEXT_FORMATTERS)


@dataclass(frozen=True)
class ResponseOptions:
    response_format: str = "json"
    is_streaming: bool = False
    includes_words: bool = False
    includes_languages: bool = False


def render_transcription(transcription: TranscriptionResponse, options: ResponseOptions) -> Response:
    if options.is_streaming:
        return _render_event_stream(transcription, options)
    if options.response_format in TEXT_FORMATTERS:
        return PlainTextResponse(TEXT_FORMATTERS[options.response_format](transcription.transcript))
    body = _build_json_body(transcription, options)
    if options.response_format == "verbose_json":
        body = _build_verbose_fields(transcription, options) | body
    return JSONResponse(body)


def _build_json_body(transcription: TranscriptionResponse, options: ResponseOptions) -> dict[str, Any]:
    transcript = transcription.transcript
    language = transcription.result.language
    body: dict[str, Any] = {"text": transcript.text}
    if options.includes_languages:
        body["languages"] = [{"code": language}] if language else []
    if transcript.logprobs:
        body["logprobs"] = [asdict(item) | {"bytes": list(item.token.encode())} for item in transcript.logprobs]
    return body | {"earguard": transcription.to_record()}


def _build_verbose_fields(transcription: TranscriptionResponse, options: ResponseOptions) -> dict[str, Any]:
    transcript = transcription.transcript
    fields: dict[str, Any] = {
        "task": "transcribe",
        "language": get_language_name(transcription.result.language or ""),
        "duration": transcription.result.duration,
        "segments": [_serialize_segment(index, segment) for index, segment in enumerate(transcript.segments)],
    }
    if options.includes_words:
        fields["words"] = [_serialize_word(word) for word in transcript.words]
    return fields


def _render_event_stream(transcription: TranscriptionResponse, options: ResponseOptions) -> Response:
    """Return the complete text in one delta event, because no text may be sent before the verdict is known."""
    events = (
        {"type": "transcript.text.delta", "delta": transcription.transcript.text},
        {"type": "transcript.text.done", **_build_json_body(transcription, options)},
    )
    return Response("".join(f"data: {json.dumps(event)}\n\n" for event in events), media_type="text/event-stream")


def _serialize_segment(index: int, segment: EngineSegment) -> dict[str, Any]:
    # Clients require `seek`, the offset of Whisper's 30 s window. Each clip that an engine receives is one window.
    fields = {"id": index, "seek": 0, **asdict(segment), "words": [_serialize_word(word) for word in segment.words]}
    if not segment.words:
        del fields["words"]
    return fields


def _serialize_word(word: EngineWord) -> dict[str, Any]:
    return {name: value for name, value in asdict(word).items() if value is not None}
