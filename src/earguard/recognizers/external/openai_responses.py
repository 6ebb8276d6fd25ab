"""Parsing of the untrusted JSON responses of a server with OpenAI's transcription API."""

import json
import math
import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from earguard.recognizers.details import EngineSegment, EngineWord, TokenLogprob, TranscriptDetails

_SEGMENTS_ADAPTER = TypeAdapter(tuple[EngineSegment, ...])
_WORDS_ADAPTER = TypeAdapter(tuple[EngineWord, ...])
_LOGPROBS_ADAPTER = TypeAdapter(tuple[TokenLogprob, ...])
_TRANSCRIPTION_TASK = "automatic-speech-recognition"
_TRANSCRIPTION_MODEL_NAME = re.compile("whisper|transcribe|asr|stt|parakeet|voxtral", re.IGNORECASE)


def parse_json_object(body: bytes) -> dict[str, Any]:
    """Return the JSON object in `body` without its null and non-finite members, or an empty one if it is invalid."""
    try:
        value = json.loads(body, object_hook=_remove_undefined_members)
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}


def parse_details(response: dict[str, Any]) -> TranscriptDetails:
    """Return the segments, words and token probabilities. A malformed list is omitted, as is any unknown field."""
    return TranscriptDetails(
        segments=_parse_items(_SEGMENTS_ADAPTER, response.get("segments")),
        words=_parse_items(_WORDS_ADAPTER, response.get("words")),
        logprobs=_parse_items(_LOGPROBS_ADAPTER, response.get("logprobs")),
    )


def parse_error_message(response: dict[str, Any]) -> str:
    """Return the message of an error in the format of OpenAI, vLLM, FastAPI or whisper.cpp, or an empty string."""
    match response:
        case {"error": {"message": str(message)} | str(message)} | {"message": str(message)}:
            return message
        case {"detail": str(message) | [{"msg": str(message)}, *_]}:
            return message
        case _:
            return ""


def list_transcription_models(response: dict[str, Any]) -> list[str]:
    """Return the IDs in a response of `/models`, narrowed to recognizers if their task or name identifies any."""
    models = response.get("data")
    if not isinstance(models, list):
        return []
    tasks = {model["id"]: model.get("task") for model in models if _has_string_id(model)}
    return (
        [model_id for model_id, task in tasks.items() if task == _TRANSCRIPTION_TASK]
        or [model_id for model_id in tasks if _TRANSCRIPTION_MODEL_NAME.search(model_id)]
        or list(tasks)
    )


def _has_string_id(model: object) -> bool:
    return isinstance(model, dict) and isinstance(model.get("id"), str)


def _remove_undefined_members(members: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in members.items()
        if value is not None and not (isinstance(value, float) and not math.isfinite(value))
    }


def _parse_items[Item](adapter: TypeAdapter[tuple[Item, ...]], items: object) -> tuple[Item, ...]:
    try:
        # In strict mode, a string such as "NaN" is not converted to a float.
        return adapter.validate_json(json.dumps(items), strict=True)
    except ValidationError, RecursionError:
        return ()
