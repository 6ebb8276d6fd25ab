"""The `earguard serve` command."""

import socket
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand, TyperOption

from earguard.cli import options
from earguard.cli.output import print_notice
from earguard.detectors import DEFAULT_DETECTOR
from earguard.errors import UsageError
from earguard.malloc import limit_malloc_arenas
from earguard.optional_dependencies import import_optional
from earguard.recognizers import DEFAULT_ASR
from earguard.serve import AttackAction, Limits
from earguard.serve.memory import limit_kernel_caches

_REQUIRED_MODULES = ("fastapi", "prometheus_client", "python_multipart", "uvicorn", "wyoming")
_MAX_PORT = 65535
# Kubernetes and Docker links set EARGUARD_PORT to a URL if a service is named earguard, so that prefix is unusable.
_ENVIRONMENT_PREFIX = "EARGUARD_SERVE_"


class ServeCommand(TyperCommand):
    """Reads each option from the environment variable that is named after its flag, such as EARGUARD_SERVE_PORT."""

    def __init__(self, *arguments: Any, **keyword_arguments: Any) -> None:
        super().__init__(*arguments, **keyword_arguments)
        for parameter in self.params:
            if isinstance(parameter, TyperOption) and parameter.envvar is None:
                parameter.envvar = _ENVIRONMENT_PREFIX + parameter.opts[0].removeprefix("--").replace("-", "_").upper()
                parameter.show_envvar = True


def start_server(
    host: Annotated[
        str, Option("--host", help="The address to bind. A non-loopback address requires an API key.")
    ] = "127.0.0.1",
    http_port: Annotated[
        int, Option("--port", min=0, max=_MAX_PORT, help="The HTTP port; 0 selects a free one.")
    ] = 8000,
    wyoming_port: Annotated[
        int | None,
        Option(
            "--wyoming",
            min=0,
            max=_MAX_PORT,
            metavar="PORT",
            help="Also serve the Wyoming protocol (Home Assistant) on this port.",
        ),
    ] = None,
    asr: options.Asr = DEFAULT_ASR,
    attack_action: Annotated[
        AttackAction,
        Option(
            "--on-attack",
            help="For an attacked clip: reject it (block), return empty text with status 200 (drop), return the "
            "restored transcript (restore), or return the recognizer's transcript with the verdict (flag).",
        ),
    ] = AttackAction.BLOCK,
    exposes_scores: Annotated[
        bool,
        Option("--expose-scores", help="Add scores to transcription responses. A sender can optimize against them."),
    ] = False,
    worker_count: Annotated[
        int, Option("--workers", min=1, help="The number of worker processes. Each loads its own models.")
    ] = 1,
    quarantine_directory: Annotated[
        Path | None,
        Option("--quarantine", metavar="DIR", help="Store attacked and unverified clips in this directory."),
    ] = None,
    api_key: Annotated[
        str | None,
        Option("--api-key", envvar="EARGUARD_API_KEY", show_envvar=True, help="The bearer token for HTTP clients."),
    ] = None,
    allow_open_wyoming: Annotated[
        bool, Option("--open-wyoming", help="Allow Wyoming, which has no authentication, on a non-loopback --host.")
    ] = False,
    announces_wyoming: Annotated[
        bool, Option("--zeroconf", help="Announce the Wyoming server by mDNS, for discovery by Home Assistant.")
    ] = False,
    max_bytes: Annotated[
        int, Option("--max-bytes", min=1, help="The maximum size of a clip in bytes.")
    ] = Limits.max_bytes,
    max_duration_s: Annotated[
        float, Option("--max-seconds", min=1, help="The maximum duration of a clip in seconds.")
    ] = Limits.max_duration_s,
    max_queue_size: Annotated[
        int, Option("--max-queue", min=1, help="The maximum number of clips that are queued or being checked.")
    ] = Limits.max_queue_size,
    detector: options.Detector = DEFAULT_DETECTOR,
    profile_path: options.ProfilePath = None,
    language: options.Language = None,
    critical_words: options.CriticalWords = None,
    device: options.Device = None,
    seed: options.DefenseSeed = None,
) -> None:
    """Serve guarded transcription over HTTP and Wyoming. The HTTP API is compatible with OpenAI clients."""
    for module_name in _REQUIRED_MODULES:
        import_optional(module_name, "serve")
    api_key = (api_key or "").strip() or None
    _validate_exposure(host, api_key, wyoming_port, allow_open_wyoming)
    if announces_wyoming:
        _validate_announcement(host, wyoming_port)
    with ExitStack() as stack:
        # The ports are bound before the models load, so that a port in use is reported immediately.
        http_socket = stack.enter_context(create_server_socket(host, http_port))
        wyoming_socket = None if wyoming_port is None else stack.enter_context(create_server_socket(host, wyoming_port))
        limit_kernel_caches()
        limit_malloc_arenas()

        from earguard.guard.guard import Guard
        from earguard.serve.http import create_app
        from earguard.serve.policy import ResponsePolicy
        from earguard.serve.quarantine import Quarantine
        from earguard.serve.server import run_servers, start_workers
        from earguard.serve.service import GuardService
        from earguard.serve.worker import WorkerSpec

        quarantine = None if quarantine_directory is None else Quarantine(quarantine_directory)
        create_guard = partial(Guard, device=device, seed=seed, critical_words=critical_words or ())
        guard = create_guard(asr, detector=detector, profile=profile_path, language=language)
        limits = Limits(max_bytes=max_bytes, max_duration_s=max_duration_s, max_queue_size=max_queue_size)
        workers = stack.enter_context(start_workers(WorkerSpec(guard, create_guard(), max_queue_size), worker_count))
        service = GuardService(workers, ResponsePolicy(attack_action, exposes_scores), limits, quarantine)
        service.validate_upstream()
        if not service.recognizer.verifiable_languages:
            print_notice(f"No language of {service.recognizer.name} can be verified, so all speech will be refused.")
        app = create_app(service, api_key)
        _print_address("http", host, http_socket)
        if wyoming_socket is not None:
            _print_address("tcp", host, wyoming_socket)
        run_servers(app, service, http_socket, wyoming_socket, announces_wyoming=announces_wyoming)


def create_server_socket(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket, or raise `UsageError`."""
    family = socket.AF_INET6 if _is_ipv6(host) else socket.AF_INET
    try:
        server_socket = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(f"cannot listen on port {port} of {host}: {error.strerror}") from error
    # Accepted sockets inherit this. With Nagle's algorithm, a response body waits 40 ms for the ACK of its headers.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server_socket


def _validate_exposure(host: str, api_key: str | None, wyoming_port: int | None, allow_open_wyoming: bool) -> None:
    """Reject a configuration that exposes an unauthenticated server to the network without an explicit flag."""
    from earguard.serve.authentication import is_loopback

    if is_loopback(host):
        return
    if not api_key:
        raise UsageError(f"--host {host!r} is not a loopback address, so it requires an API key; set EARGUARD_API_KEY")
    if wyoming_port is not None and not allow_open_wyoming:
        raise UsageError(f"Wyoming has no authentication; add --open-wyoming to expose it on --host {host!r}")


def _validate_announcement(host: str, wyoming_port: int | None) -> None:
    from earguard.serve.authentication import is_loopback

    if wyoming_port is None or is_loopback(host):
        raise UsageError("--zeroconf requires --wyoming and a non-loopback --host, which other machines can reach")
    import_optional("zeroconf", "serve")


def _print_address(scheme: str, host: str, server_socket: socket.socket) -> None:
    url_host = f"[{host}]" if _is_ipv6(host) else host
    port = server_socket.getsockname()[1]
    print_notice(f"Listening on {scheme}://{url_host}:{port}")


def _is_ipv6(host: str) -> bool:
    return ":" in host
