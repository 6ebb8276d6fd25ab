"""In-memory parsing of multipart uploads, with size limits and timeouts."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass

from fastapi import Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from earguard.errors import UsageError
from earguard.serve import Limits
from earguard.serve.upload_budget import MAX_OVERHEAD_BYTES, UploadBudget

_MAX_FIELD_COUNT = 1100
"""Each keyword is a field."""

# The parser also logs each error that it raises, as plain text with bytes of the upload.
logging.getLogger("python_multipart").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Upload:
    """A parsed form with one audio file."""

    audio: bytes
    filename: str
    """As sent by the client, and therefore untrusted."""
    form: FormData

    def get_text_field(self, name: str) -> str | None:
        value = self.form.get(name)
        return None if value is None else _require_text(name, value)

    def get_list_field(self, name: str) -> list[str]:
        """Return the non-empty values of `name[]`, as OpenAI's clients send a list, and of `name`."""
        values = [*self.form.getlist(f"{name}[]"), *self.form.getlist(name)]
        return [_require_text(name, value) for value in values if value]


async def receive_upload(request: Request, budget: UploadBudget, limits: Limits) -> Upload:
    """Read the body of `request`.

    Raises:
        UsageError: The body is not a multipart form with a `file` field.
        LimitError: The file exceeds `Limits.max_bytes`.
        TimeoutError: The idle timeout or the upload timeout expired, or `budget` evicted the upload.
    """
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise UsageError("Content-Type must be multipart/form-data, with the audio in the field `file`")
    budget.validate_size(int(request.headers.get("content-length", 0)) - MAX_OVERHEAD_BYTES)
    form = await _parse_form(request, budget, limits)
    try:
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise UsageError("the form field `file` is missing, or has no file name")
        budget.validate_size(file.size or 0)
        return Upload(await file.read(), file.filename or "", form)
    finally:
        await form.close()


def _require_text(name: str, value: UploadFile | str) -> str:
    if isinstance(value, UploadFile):
        raise UsageError(f"the form field `{name}` must be text, not a file")
    return value


async def _parse_form(request: Request, budget: UploadBudget, limits: Limits) -> FormData:
    async def stream_body(record_bytes: Callable[[int], None]) -> AsyncGenerator[bytes]:
        chunks = request.stream()
        byte_count = 0
        while chunk := await asyncio.wait_for(anext(chunks), limits.idle_timeout_s):
            byte_count += len(chunk)
            budget.validate_size(byte_count - MAX_OVERHEAD_BYTES)
            record_bytes(len(chunk))
            yield chunk

    async with budget.track_upload() as record_bytes:
        parser = MultiPartParser(request.headers, stream_body(record_bytes), max_files=1, max_fields=_MAX_FIELD_COUNT)
        # The spool holds the largest accepted body, so audio is never written to a temporary file.
        parser.spool_max_size = limits.max_bytes + MAX_OVERHEAD_BYTES
        try:
            return await parser.parse()
        except MultiPartException as error:
            raise UsageError(f"cannot parse the multipart form: {error.message}") from error
        except FormParserError as error:
            raise UsageError("cannot parse the multipart form") from error
