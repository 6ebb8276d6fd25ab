"""The HTTP application: OpenAI's transcription API, the check API, health checks, metrics and the upload page."""

from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from earguard.errors import UsageError
from earguard.guard.result import Result, Verdict
from earguard.report.clip_view import ClipView
from earguard.report.page import render_template
from earguard.report.reasons import describe_reasons
from earguard.serve.authentication import authorize_request
from earguard.serve.formats import render_transcription
from earguard.serve.http_errors import create_error_response, create_exception_response
from earguard.serve.policy import TranscriptionResponse
from earguard.serve.request_log import RequestLog
from earguard.serve.service import MAX_SHORT_CLIP_S, GuardService, RequestAbandonedError, run_until_disconnect
from earguard.serve.transcription_form import parse_transcription_form
from earguard.serve.uploads import Upload, receive_upload
from earguard.serve.worker import CheckRequest

_REFUSAL_MESSAGES = {
    Verdict.ATTACKED: "the clip was flagged as an adversarial example",
    Verdict.UNVERIFIED: "the clip could not be verified",
}
_UPLOAD_RESPONSE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_HTML_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; media-src data:; "
        "style-src 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    )
}
_REQUEST_ID_HEADER = "X-Request-ID"
_EXTERNAL_TRANSCRIPT_ENGINE = "none; the supplied transcript was checked"

type _UploadHandler = Callable[[GuardService, Upload, RequestLog], Coroutine[Any, Any, Response]]


def create_app(service: GuardService, api_key: str | None) -> FastAPI:
    """Create the ASGI application.

    Args:
        service: Runs the checks.
        api_key: The bearer token for the protected routes. With None, they accept only same-origin loopback requests.
    """
    app = FastAPI(openapi_url=None, exception_handlers={HTTPException: partial(_handle_http_exception, service)})
    _add_public_routes(app, service, requires_api_key=bool(api_key))
    app.include_router(_create_protected_router(service, api_key))
    return app


def _add_public_routes(app: FastAPI, service: GuardService, *, requires_api_key: bool) -> None:
    page = render_template("upload.html", requires_api_key=requires_api_key, max_bytes=service.limits.max_bytes)
    script = files(__package__).joinpath("page.js").read_text("utf-8")

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    async def get_health() -> Response:
        return JSONResponse({"status": "ok"})

    @app.api_route("/readyz", methods=["GET", "HEAD"])
    async def get_readiness() -> Response:
        error_code = await service.find_readiness_error()
        if error_code is None:
            return JSONResponse({"status": "ok"})
        return JSONResponse({"status": "unavailable", "code": error_code}, HTTPStatus.SERVICE_UNAVAILABLE)

    @app.get("/")
    async def get_upload_page() -> Response:
        return HTMLResponse(page, headers=_HTML_HEADERS)

    @app.get("/page.js")
    async def get_page_script() -> Response:
        return Response(script, media_type="text/javascript")


def _create_protected_router(service: GuardService, api_key: str | None) -> APIRouter:
    async def require_authorization(request: Request) -> None:
        authorize_request(request, api_key)

    router = APIRouter(dependencies=[Depends(require_authorization)])
    router.post("/v1/audio/transcriptions")(_create_upload_endpoint(service, _handle_transcription))
    router.post("/v1/check")(_create_upload_endpoint(service, _handle_check))
    router.post("/view")(_create_upload_endpoint(service, _handle_view))
    model = {"id": service.recognizer.name, "object": "model", "created": 0, "owned_by": "earguard"}

    @router.post("/v1/audio/translations")
    async def reject_translation() -> Response:
        message = "translations are not supported, because they cannot be verified against the audio"
        raise HTTPException(HTTPStatus.NOT_FOUND, message)

    @router.get("/v1/models")
    async def list_models() -> Response:
        return JSONResponse({"object": "list", "data": [model]})

    @router.get("/v1/models/{model_id:path}")
    async def get_model() -> Response:
        """Return the served model for any `model_id`, because only the recognizer knows which names are valid."""
        return JSONResponse(model)

    @router.get("/metrics")
    async def get_metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router


async def _handle_transcription(service: GuardService, upload: Upload, log: RequestLog) -> Response:
    form = parse_transcription_form(upload)
    transcription = await service.transcribe_audio(upload.audio, form.language, form.engine_options, log)
    result = transcription.result
    if transcription.is_blocked:
        response = _create_refusal_response(transcription)
    else:
        render_response = partial(render_transcription, transcription, form.response_options)
        response = await service.run_io_task(render_response, is_long=result.duration > MAX_SHORT_CLIP_S)
    response.headers.update(_create_result_headers(result, exposes_scores=transcription.exposes_scores))
    return response


async def _handle_check(service: GuardService, upload: Upload, log: RequestLog) -> Response:
    result = await service.check_audio(_create_check_request(upload), log)
    return JSONResponse(result.to_dict(), headers=_create_result_headers(result, exposes_scores=True))


async def _handle_view(service: GuardService, upload: Upload, log: RequestLog) -> Response:
    """Return the HTML fragment that the upload page inserts."""
    request = _create_check_request(upload)
    result = await service.check_audio(request, log)
    engine = service.recognizer.name if request.transcript is None else _EXTERNAL_TRANSCRIPT_ENGINE

    def render_fragment() -> str:
        clip = ClipView.from_result(upload.filename, result, upload.audio, engine)
        return render_template("clip_fragment.html", clip=clip)

    fragment = await service.run_io_task(render_fragment, is_long=result.duration > MAX_SHORT_CLIP_S)
    return HTMLResponse(fragment, headers=_HTML_HEADERS)


def _create_check_request(upload: Upload) -> CheckRequest:
    return CheckRequest(upload.audio, upload.get_text_field("transcript"), upload.get_text_field("language"))


def _create_upload_endpoint(service: GuardService, handler: _UploadHandler) -> Callable[[Request], Awaitable[Response]]:
    """Wrap `handler` with admission control and parsing. It fails closed: every exception gives an error response."""

    async def handle_request(request: Request) -> Response:
        log = _create_request_log(request)
        try:
            service.validate_queue_capacity()
            upload = await receive_upload(request, service.uploads, service.limits)
            with service.acquire_queue_slot():
                # After the body, the only remaining ASGI message is `http.disconnect`.
                response = await run_until_disconnect(handler(service, upload, log), _receive_message(request))
        except (ClientDisconnect, RequestAbandonedError, TimeoutError) as error:
            service.report_abandonment(log, is_timeout=isinstance(error, TimeoutError))
            response = create_error_response(HTTPStatus.REQUEST_TIMEOUT, "timeout", "the upload timed out")
            response.headers["Connection"] = "close"
        except Exception as error:
            response = create_exception_response(error, *service.report_error(error, log))
        response.headers.update(_UPLOAD_RESPONSE_HEADERS | {_REQUEST_ID_HEADER: log.request_id})
        return response

    return handle_request


async def _receive_message(request: Request) -> None:
    await request.receive()


async def _handle_http_exception(service: GuardService, request: Request, error: HTTPException) -> Response:
    code = "invalid_api_key" if error.status_code == HTTPStatus.UNAUTHORIZED else UsageError.code
    log = _create_request_log(request)
    service.metrics.record_error(code)
    log.log_event("error", code=code, message=error.detail)
    response = create_error_response(error.status_code, code, error.detail)
    response.headers.update({**(error.headers or {}), _REQUEST_ID_HEADER: log.request_id})
    return response


def _create_request_log(request: Request) -> RequestLog:
    return RequestLog(request.scope["path"], request.client.host if request.client else None)


def _create_result_headers(result: Result, *, exposes_scores: bool) -> dict[str, str]:
    headers = {"X-Earguard-Verdict": str(result.verdict)}
    if exposes_scores:
        headers |= {"X-Earguard-Score": str(result.score), "X-Earguard-P-Value": str(result.p_value)}
    return headers


def _create_refusal_response(transcription: TranscriptionResponse) -> Response:
    result = transcription.result
    message = f"{_REFUSAL_MESSAGES[result.verdict]}: {describe_reasons(result)}"
    return create_error_response(
        HTTPStatus.UNPROCESSABLE_CONTENT, result.verdict, message, earguard=transcription.to_record()
    )
