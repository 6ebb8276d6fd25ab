"""Error responses in the schema of OpenAI's API."""

from http import HTTPStatus

from fastapi.responses import JSONResponse, Response

from earguard.errors import AudioError, BusyError, LimitError, RemoteError, UsageError
from earguard.recognizers.external.remote import UpstreamError

_STATUS_BY_ERROR_CODE = {
    AudioError.code: HTTPStatus.BAD_REQUEST,
    UsageError.code: HTTPStatus.BAD_REQUEST,
    LimitError.code: HTTPStatus.CONTENT_TOO_LARGE,
    BusyError.code: HTTPStatus.TOO_MANY_REQUESTS,
    RemoteError.code: HTTPStatus.BAD_GATEWAY,
}
_RETRYABLE_STATUSES = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_REQUEST_ERROR_STATUSES = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.NOT_FOUND,
    HTTPStatus.CONTENT_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_CONTENT,
)
"""The upstream's address was tested at startup, so these concern the client's fields, such as `model`."""
_DEFAULT_RETRY_AFTER = "1"


def create_error_response(status: int, code: str, message: str, **extra_fields: object) -> Response:
    error_type = "server_error" if status >= HTTPStatus.INTERNAL_SERVER_ERROR else "invalid_request_error"
    error = {"message": message, "type": error_type, "param": None, "code": code}
    return JSONResponse({"error": error, **extra_fields}, status)


def create_exception_response(error: Exception, code: str, message: str) -> Response:
    """Return the response for `error`, whose code and client-safe message are given."""
    status: int = _STATUS_BY_ERROR_CODE.get(code, HTTPStatus.INTERNAL_SERVER_ERROR)
    headers = {}
    retry_after = None
    if isinstance(error, UpstreamError) and error.status is not None:
        retry_after = error.retry_after
        if error.status in (*_RETRYABLE_STATUSES, *_REQUEST_ERROR_STATUSES):
            status = error.status
        elif error.status < HTTPStatus.INTERNAL_SERVER_ERROR and error.status != HTTPStatus.REQUEST_TIMEOUT:
            # OpenAI's clients would otherwise upload the clip twice more after a 502.
            headers["X-Should-Retry"] = "false"
    if status in _RETRYABLE_STATUSES:
        headers["Retry-After"] = retry_after or _DEFAULT_RETRY_AFTER
    response = create_error_response(status, code, message)
    response.headers.update(headers)
    return response
