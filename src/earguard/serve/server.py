"""The lifecycle of the server process: the event loop and graceful shutdown."""

import asyncio
import gc
import signal
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager
from types import FrameType

import uvicorn
from fastapi import FastAPI

from earguard.jobs.thread_count import get_worker_environment
from earguard.serve.memory import configure_garbage_collection
from earguard.serve.service import GuardService
from earguard.serve.worker import ThreadWorker, Worker, WorkerSpec
from earguard.serve.worker_process import ProcessWorker
from earguard.serve.wyoming import serve_wyoming


@contextmanager
def start_workers(spec: WorkerSpec, worker_count: int) -> Iterator[list[Worker]]:
    """Start one worker in this process, or several child processes that divide the CPUs."""
    with ExitStack() as stack:
        if worker_count == 1:
            yield [stack.enter_context(closing(ThreadWorker(spec)))]
            return
        environment = get_worker_environment(worker_count)
        first_worker = stack.enter_context(closing(ProcessWorker(spec, environment, logs_warnings=True)))
        # The first worker downloads the models and reports any error, before the others start.
        first_worker.describe_recognizer().result()
        workers: list[Worker] = [first_worker]
        for _ in range(worker_count - 1):
            workers.append(stack.enter_context(closing(ProcessWorker(spec, environment, logs_warnings=False))))
        yield workers


def run_servers(
    app: FastAPI,
    service: GuardService,
    http_socket: socket.socket,
    wyoming_socket: socket.socket | None,
    *,
    announces_wyoming: bool = False,
) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in progress. A second SIGINT skips that wait."""
    http_server = create_http_server(app)

    def request_shutdown(_signal_number: int, _frame: FrameType | None) -> None:
        http_server.should_exit = True

    configure_garbage_collection()
    try:
        # uvicorn re-raises the signal after its shutdown, and the previous handlers would abort the Wyoming requests.
        signal.signal(signal.SIGTERM, request_shutdown)
        signal.signal(signal.SIGINT, request_shutdown)
        asyncio.run(
            serve_protocols(http_server, service, http_socket, wyoming_socket, announces_wyoming=announces_wyoming)
        )
    finally:
        gc.unfreeze()


def create_http_server(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False, lifespan="off", ws="none"))


async def serve_protocols(
    http_server: uvicorn.Server,
    service: GuardService,
    http_socket: socket.socket,
    wyoming_socket: socket.socket | None,
    *,
    announces_wyoming: bool = False,
) -> None:
    """Serve HTTP, and Wyoming if it has a socket, until `http_server.should_exit` is set."""
    async with AsyncExitStack() as stack:
        if wyoming_socket is not None:
            await stack.enter_async_context(serve_wyoming(service, wyoming_socket))
            if announces_wyoming:
                from earguard.serve.discovery import announce_wyoming

                await stack.enter_async_context(announce_wyoming(*wyoming_socket.getsockname()[:2]))
        await http_server.serve([http_socket])
