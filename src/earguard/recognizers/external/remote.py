"""The base class of the clients for speech-to-text servers."""

import asyncio
import copy
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import parse_qsl

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.wav import quantize_pcm16
from earguard.errors import RemoteError, UsageError
from earguard.recognizers.base import MAX_SEGMENT_CHARACTERS, Transcript
from earguard.recognizers.details import TranscriptDetails
from earguard.recognizers.external.event_loop import run_coroutine
from earguard.recognizers.options import EngineOptions
from earguard.text.escape import escape_control_characters

MAX_RESPONSE_BYTES = 2**21
OVERSIZED_RESPONSE_REASON = f"sent a response of more than {MAX_RESPONSE_BYTES:,} bytes"

_DEFAULT_LANGUAGE = "en"
_DEFAULT_TIMEOUT_S = 60
_MAX_TIMEOUT_S = 3600
_HEALTH_TIMEOUT_S = 3
_MAX_REASON_LENGTH = 400


class UpstreamError(RemoteError):
    """A failed call to a remote recognizer.

    Args:
        recognizer_name: Contains the server's address.
        reason: Completes a sentence that starts with the name. It may quote the server, so it is truncated and escaped.
        status: The HTTP status of the response, if there was one.
        retry_after: The response's `Retry-After` header.
    """

    def __init__(
        self, recognizer_name: str, reason: str, status: int | None = None, retry_after: str | None = None
    ) -> None:
        super().__init__(recognizer_name, reason, status, retry_after)
        self.recognizer_name = recognizer_name
        self.reason = escape_control_characters(reason[:_MAX_REASON_LENGTH])
        self.status = status
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.recognizer_name} {self.reason}"


class _AddressOptions(BaseModel):
    """The options after the `#` of an address. The field names are part of the command line."""

    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    timeout: float = Field(_DEFAULT_TIMEOUT_S, gt=0, le=_MAX_TIMEOUT_S)


class RemoteRecognizer(ABC):
    """A client that sends 16-bit PCM to a server.

    Args:
        model: `ADDRESS` or `ADDRESS#model=NAME&timeout=SECONDS`. That model takes precedence over an engine option.
        language: The only language to request. With None, each check may select one, and the default is English.
        device: Unused.
    """

    engine: str
    supported_options: frozenset[str]
    is_thread_safe = True

    def __init__(self, model: str, language: str | None = None, device: str | None = None) -> None:
        address, _, option_string = model.partition("#")
        try:
            address_options = _AddressOptions.model_validate(dict(parse_qsl(option_string, keep_blank_values=True)))
        except ValidationError as error:
            # The message omits the value, because a "#" in a password would put the rest of the password here.
            raise UsageError(
                f"after the #, the {self.engine} engine takes only model=NAME&timeout=SECONDS, "
                f"with 0 < SECONDS <= {_MAX_TIMEOUT_S}"
            ) from error
        self._pinned_model = address_options.model
        self._timeout_s = address_options.timeout
        self._options = EngineOptions()
        self.language: str | None = language or _DEFAULT_LANGUAGE
        self.is_language_overridable = language is None
        self.supported_languages: frozenset[str] | None = None
        redacted_address = self._configure_client(address)
        self.name = f"{self.engine}:{redacted_address}"
        if self._pinned_model:
            self.name += f":{self._pinned_model}"
        self.fingerprint = self.name

    def with_language(self, language: str) -> Self:
        recognizer = copy.copy(self)
        recognizer.language = language
        recognizer.is_language_overridable = False
        return recognizer

    def with_options(self, options: EngineOptions) -> Self:
        recognizer = copy.copy(self)
        recognizer._options = self._options.apply_overrides(options)
        return recognizer

    def preprocess_audio(self, clip: Audio) -> Audio:
        return quantize_pcm16(clip)

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        return [self._transcribe_clip(clip) for clip in clips]

    def check_health(self) -> None:
        """Raise `UpstreamError` unless the server responds to a request that runs no inference."""
        self._run_with_deadline(self._request_health(), min(self._timeout_s, _HEALTH_TIMEOUT_S))

    def check_configuration(self) -> None:
        """Transcribe 1 s of silence, which tests the address, the API key and the model name.

        Raises:
            UpstreamError: The request failed for a reason other than a rate limit.
        """
        try:
            self.transcribe([np.zeros(SAMPLE_RATE, np.float32)])
        except UpstreamError as error:
            if error.status != HTTPStatus.TOO_MANY_REQUESTS:
                raise
        # This only collects `supported_languages`, which a server need not provide.
        with suppress(UpstreamError):
            self.check_health()

    @property
    def _requested_model(self) -> str | None:
        return self._pinned_model or self._options.model

    def _transcribe_clip(self, clip: Audio) -> Transcript:
        text, details = self._run_with_deadline(self._request_transcript(clip), self._timeout_s)
        if not isinstance(text, str) or len(text) > MAX_SEGMENT_CHARACTERS:
            reason = f"did not respond with a transcript of at most {MAX_SEGMENT_CHARACTERS:,} characters"
            raise UpstreamError(self.name, reason)
        # JSON can contain unpaired surrogates, which cannot be encoded as UTF-8.
        text = text.encode(errors="replace").decode()
        return Transcript(" ".join(text.split()), self.language or _DEFAULT_LANGUAGE, details=details)

    def _run_with_deadline[Value](self, coroutine: Coroutine[Any, Any, Value], timeout_s: float) -> Value:
        try:
            return run_coroutine(asyncio.wait_for(coroutine, timeout_s))
        except TimeoutError:
            raise UpstreamError(self.name, f"gave no response within timeout={timeout_s:g} s") from None

    @abstractmethod
    def _configure_client(self, address: str) -> str:
        """Validate and store `address`, and return it in the form for names and messages."""

    @abstractmethod
    async def _request_transcript(self, clip: Audio) -> tuple[object, TranscriptDetails | None]:
        """Send the clip once. Return the unvalidated text field of the response, and the details."""

    @abstractmethod
    async def _request_health(self) -> None:
        """Raise `UpstreamError` if the server is unavailable."""
