"""The `openai` engine: a client for OpenAI's transcription API, and for whisper.cpp's variant of it."""

import os
import re
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple

from earguard.audio import Audio
from earguard.audio.wav import encode_wav
from earguard.errors import UsageError
from earguard.optional_dependencies import import_optional
from earguard.recognizers.details import TranscriptDetails
from earguard.recognizers.external.openai_responses import (
    list_transcription_models,
    parse_details,
    parse_error_message,
    parse_json_object,
)
from earguard.recognizers.external.remote import (
    MAX_RESPONSE_BYTES,
    OVERSIZED_RESPONSE_REASON,
    RemoteRecognizer,
    UpstreamError,
)

API_KEY_ENVIRONMENT_VARIABLE = "EARGUARD_ASR_KEY"
"""OPENAI_API_KEY is not used, because it would be sent to any server that the user configures."""
_ENDPOINT_PATH = "/audio/transcriptions"
_DEFAULT_BASE_PATH = "/v1"
_WHISPER_CPP_ENDPOINT_PATH = "/inference"
_WHISPER_CPP_SERVER_HEADER = "whisper.cpp"
_PLACEHOLDER_MODEL = "whisper-1"
"""What clients send if their user chose no model, and what a server without a model list receives."""
_LANGUAGE_LIST_MODEL_PREFIX = "gpt-transcribe"
_RETRY_AFTER = re.compile(r"[\w ,:.]{1,40}", re.ASCII)
_MIN_SECRET_LENGTH = 4


class _Response(NamedTuple):
    status: int
    headers: Any
    body: bytes


@dataclass
class _ModelCache:
    """The discovered model name, which all copies of a recognizer share."""

    name: str | None = None


class OpenAiRecognizer(RemoteRecognizer):
    """A client whose address is a base URL, such as http://localhost:8080/v1, or the URL of the endpoint."""

    engine = "openai"
    supported_options = frozenset(
        {"model", "prompt", "hotwords", "keywords", "temperature", "segment_timestamps", "word_timestamps", "logprobs"}
    )

    def _configure_client(self, address: str) -> str:
        self._httpx = import_optional("httpx2", "remote")
        url = self._parse_url(address)
        path = url.path.rstrip("/")
        self._is_whisper_cpp = path.endswith(_WHISPER_CPP_ENDPOINT_PATH)
        if self._is_whisper_cpp:
            self._endpoint_url = url.copy_with(path=path)
            self._health_url = url.copy_with(path=path.removesuffix(_WHISPER_CPP_ENDPOINT_PATH) + "/health")
        else:
            path = path.removesuffix(_ENDPOINT_PATH) or _DEFAULT_BASE_PATH
            self._endpoint_url = url.copy_with(path=path + _ENDPOINT_PATH)
            self._health_url = url.copy_with(path=path + "/models")
        self._default_model = _ModelCache(_PLACEHOLDER_MODEL if self._is_whisper_cpp else None)

        api_key = os.environ.get(API_KEY_ENVIRONMENT_VARIABLE, "").strip()
        secrets = (api_key, url.password, url.query.decode())
        self._secrets = [secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH]
        # A compressed response could expand beyond the size limit in a single read.
        headers = {"Accept-Encoding": "identity"}
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        # Proxy variables are ignored and redirects are not followed, so the audio is sent only to this address.
        self._client = self._httpx.AsyncClient(headers=headers, timeout=None, trust_env=False)
        # The user info and the query are omitted, because they may contain credentials.
        return f"{url.scheme}://{url.netloc.decode()}{path}"

    def _parse_url(self, address: str) -> Any:
        try:
            url = self._httpx.URL(address)
        except self._httpx.InvalidURL:
            url = None
        if url is None or url.scheme not in ("http", "https") or not url.host:
            raise UsageError("the openai engine takes an http or https base URL, as in openai:http://localhost:8080/v1")
        return url

    async def _request_transcript(self, clip: Audio) -> tuple[object, TranscriptDetails | None]:
        form_fields = self._build_form_fields(await self._select_model())
        files = {"file": ("clip.wav", encode_wav(clip), "audio/wav")}
        response = await self._send_request("POST", self._endpoint_url, data=form_fields, files=files)
        content = parse_json_object(response.body)
        # Some releases of whisper.cpp report errors with status 200.
        if response.status != HTTPStatus.OK or "error" in content:
            raise self._create_status_error(response)
        text = content.get("text")
        is_whisper_cpp = self._is_whisper_cpp or response.headers.get("server") == _WHISPER_CPP_SERVER_HEADER
        if is_whisper_cpp and isinstance(text, str):
            # It ends each segment with a line break, even within a word. Each word keeps its own leading space.
            text = text.replace("\n", "")
        return text, parse_details(content)

    async def _request_health(self) -> None:
        response = await self._send_request("GET", self._health_url)
        if _is_unavailable(response.status) or response.status == HTTPStatus.UNAUTHORIZED:
            raise self._create_status_error(response)

    async def _select_model(self) -> str:
        if self._pinned_model:
            return self._pinned_model
        if self._options.model and self._options.model != _PLACEHOLDER_MODEL:
            return self._options.model
        if self._default_model.name is None:
            self._default_model.name = await self._discover_model()
        return self._default_model.name

    async def _discover_model(self) -> str:
        response = await self._send_request("GET", self._health_url)
        if _is_unavailable(response.status) or response.status == HTTPStatus.TOO_MANY_REQUESTS:
            raise self._create_status_error(response)
        model_names = list_transcription_models(parse_json_object(response.body))
        if not model_names or _PLACEHOLDER_MODEL in model_names:
            return _PLACEHOLDER_MODEL
        if len(model_names) > 1:
            reason = f"serves several models; select one with #model=NAME: {', '.join(model_names)}"
            raise UpstreamError(self.name, reason)
        return model_names[0]

    def _build_form_fields(self, model: str) -> dict[str, object]:
        options = self._options
        is_verbose = options.segment_timestamps or options.word_timestamps
        language_field = "languages[]" if model.startswith(_LANGUAGE_LIST_MODEL_PREFIX) else "language"
        fields = {
            "model": model,
            language_field: self.language,
            "response_format": "verbose_json" if is_verbose else "json",
            "prompt": options.prompt,
            "hotwords": ", ".join(options.hotwords),
            "keywords[]": list(options.keywords),
            "temperature": None if options.temperature is None else str(options.temperature),
            "timestamp_granularities[]": ["word", "segment"] if options.word_timestamps else None,
            "include[]": "logprobs" if options.logprobs else None,
        }
        if self._is_whisper_cpp and is_verbose:
            # It would otherwise run the encoder a second time, for a field that is not returned.
            fields["no_language_probabilities"] = "true"
        return {name: value for name, value in fields.items() if value}

    async def _send_request(self, method: str, url: Any, **arguments: object) -> _Response:
        body = bytearray()
        try:
            async with self._client.stream(method, url, **arguments) as response:
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > MAX_RESPONSE_BYTES:
                        raise UpstreamError(self.name, OVERSIZED_RESPONSE_REASON)
        except self._httpx.HTTPError as error:
            raise UpstreamError(self.name, f"gave no response: {type(error).__name__}") from None
        return _Response(response.status_code, response.headers, bytes(body))

    def _create_status_error(self, response: _Response) -> UpstreamError:
        message = parse_error_message(parse_json_object(response.body))
        if not message and response.headers.get("content-type", "").startswith("text/plain"):
            message = response.body.decode(errors="replace").strip()
        for secret in self._secrets:
            message = message.replace(secret, "[redacted]")
        reason = f"responded with HTTP status {response.status}" + (f": {message}" if message else "")
        retry_after = response.headers.get("retry-after", "")
        return UpstreamError(
            self.name, reason, response.status, retry_after if _RETRY_AFTER.fullmatch(retry_after) else None
        )


def _is_unavailable(status: int) -> bool:
    """Return whether `status` is a server failure. A server that lacks the route, with 404 or 501, is available."""
    return status >= HTTPStatus.INTERNAL_SERVER_ERROR and status != HTTPStatus.NOT_IMPLEMENTED
