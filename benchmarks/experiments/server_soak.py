"""The soak test of a proxy whose upstream is killed and restarted: the table of serve-load.toml."""

import io
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, redirect_stderr
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.experiments.measurement import BYTES_PER_GB, ServerProcess, forward_options, run_server, time_call
from benchmarks.experiments.server_client import (
    get_queue_size,
    get_route,
    load_commands,
    load_long_recording,
    open_connection,
    post_file,
    upload_file,
)
from benchmarks.upstreams import UpstreamProcess, run_faster_whisper_upstream
from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.wav import encode_wav
from earguard.audio.windows import read
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.recognizers.loading import load_recognizer
from earguard.serve import Limits
from earguard.text.rates import wer

_CLIENT_COUNT = 16
_LONG_FILE_CLIENT_COUNT = 2
_MAX_QUEUE_SIZE = 8
"""Below the client count, so that the server must respond with 429."""
_REQUEST_PROBABILITIES = {
    "command": 0.5,
    "attack": 0.1,
    "corrupt": 0.15,
    "too large": 0.03,
    "partial upload": 0.1,
    "abandoned command": 0.07,
    "abandoned 5-minute file": 0.05,
}
_LONG_FILE_TYPE = "5-minute file"
_COMMAND_COUNT = 10
_ATTACK_PATH = Path(__file__).parents[2] / "samples" / "attacked.wav"
_ATTACK_CARRIER_TEXT = "he was not an ill disposed young man"
_MAX_REFERENCE_WER = 0.3
_MAX_QUOTED_CHARACTERS = 80
_DURATION_TOLERANCE_S = 0.002
_CORRUPT_BYTE_COUNT = 5000
_DISCONNECT_DELAY_S = 2
_RETRY_DELAY_S = 1
_KILL_FRACTIONS = (0.2, 0.45)
_OUTAGE_S = 5
_MONITOR_INTERVAL_S = 1
_MEMORY_PERIOD_COUNT = 10


class _Sample(NamedTuple):
    file: bytes
    duration_s: float
    expected_text: str
    max_wer: float


@dataclass(frozen=True)
class _HealthLog:
    latencies_s: list[float] = field(default_factory=list)
    readiness_statuses: list[int] = field(default_factory=list)
    peak_memory_gb: dict[int, float] = field(default_factory=dict)
    """By period."""


class _LoadGenerator:
    """Sends a random mix of valid and invalid requests, and compares each returned text with the expected one."""

    def __init__(self, upstream: UpstreamProcess) -> None:
        clips = load_commands(_COMMAND_COUNT)
        transcripts = load_recognizer(upstream.asr).transcribe(clips)
        # A command must come back exactly as the upstream transcribes it without the proxy.
        self.commands = [_create_sample(clip, item.text, 0) for clip, item in zip(clips, transcripts, strict=True)]
        self._attack = _create_sample(read(_ATTACK_PATH), _ATTACK_CARRIER_TEXT, _MAX_REFERENCE_WER)
        self._long_recording = _create_sample(*load_long_recording(), _MAX_REFERENCE_WER)
        self._oversized_file = bytes(2 * Limits().max_bytes)

    def run_client(self, port: int, client_index: int, end_time: float) -> Counter[tuple[str, str]]:
        """Send requests until the monotonic clock reaches `end_time`, and count them by type and outcome."""
        rng = np.random.default_rng(client_index)
        counts: Counter[tuple[str, str]] = Counter()
        while time.monotonic() < end_time:
            request_type = _LONG_FILE_TYPE
            if client_index >= _LONG_FILE_CLIENT_COUNT:
                request_type = str(rng.choice(list(_REQUEST_PROBABILITIES), p=list(_REQUEST_PROBABILITIES.values())))
            try:
                outcome = self._send_request(port, request_type, rng)
            except TimeoutError:
                outcome = "FAULT: hang"
            except OSError as error:
                outcome = f"FAULT: {type(error).__name__}"
            counts[request_type, outcome] += 1
            if not outcome.startswith(str(HTTPStatus.OK)):
                time.sleep(_RETRY_DELAY_S)
        return counts

    def _send_request(self, port: int, request_type: str, rng: np.random.Generator) -> str:
        command = self.commands[rng.integers(len(self.commands))]
        match request_type:
            case "command":
                return _transcribe_sample(port, command)
            case "attack":
                return _transcribe_sample(port, self._attack)
            case "corrupt":
                return _transcribe_sample(port, _Sample(rng.bytes(_CORRUPT_BYTE_COUNT), 0, "", 0))
            case "too large":
                return _transcribe_sample(port, _Sample(self._oversized_file, 0, "", 0))
            case "partial upload":
                return _abandon_request(port, command.file, 0.5)
            case "abandoned command":
                return _abandon_request(port, command.file, 1)
            case "abandoned 5-minute file":
                return _abandon_request(port, self._long_recording.file, 1)
            case _:
                return _transcribe_sample(port, self._long_recording)


def run_soak_test(context: RunContext, duration_s: int) -> TableRows:
    """Yield the outcomes of 16 clients' requests, and the server's health. A failure is marked with FAULT.

    The clients start requests for `duration_s`, and then wait for the responses that are pending.
    """
    server_log = io.StringIO()
    outcome_counts: Counter[tuple[str, str]] = Counter()
    with ExitStack() as stack:
        upstream = stack.enter_context(run_faster_whisper_upstream())
        generator = _LoadGenerator(upstream)
        options = ["--asr", upstream.asr, "--max-queue", _MAX_QUEUE_SIZE, *forward_options(context, "--device")]
        with redirect_stderr(server_log):
            server = stack.enter_context(run_server(*options))
        executor = stack.enter_context(ThreadPoolExecutor(_CLIENT_COUNT + 1))
        start_time = time.monotonic()
        run_client = partial(generator.run_client, server.port, end_time=start_time + duration_s)
        clients = [executor.submit(run_client, client_index) for client_index in range(_CLIENT_COUNT)]
        restarts = executor.submit(_restart_upstream, upstream, start_time, duration_s)
        health = _monitor_server(server, start_time, duration_s)
        restarts.result()
        for client in clients:
            outcome_counts += client.result()
        final_outcome = _transcribe_sample(server.port, generator.commands[0])
        final_queue_size = get_queue_size(server.port)

    yield "What", "Outcome", "Count"
    for (request_type, outcome), count in sorted(outcome_counts.items()):
        yield request_type, outcome, count
    latencies_ms = 1000 * np.array(health.latencies_s)
    yield "/healthz", f"{np.median(latencies_ms):.0f} ms, at most {latencies_ms.max():.0f}", len(latencies_ms)
    yield "/readyz, in order", " ".join(str(status) for status, _ in groupby(health.readiness_statuses)), None
    yield "Peak GB, by tenth of the run", " ".join(f"{peak_gb:.2f}" for peak_gb in health.peak_memory_gb.values()), None
    yield "A command at the end", final_outcome, None
    yield "Queue at the end", final_queue_size, None
    log_lines = server_log.getvalue().splitlines()
    yield "Log lines", "all", len(log_lines)
    yield "Log lines", "not JSON", sum(not line.startswith("{") for line in log_lines)


def _create_sample(audio: Audio, expected_text: str, max_wer: float) -> _Sample:
    return _Sample(encode_wav(audio), len(audio) / SAMPLE_RATE, expected_text, max_wer)


def _transcribe_sample(port: int, sample: _Sample) -> str:
    status, body = post_file(port, sample.file)
    if status != HTTPStatus.OK:
        prefix = "FAULT: " if status == HTTPStatus.INTERNAL_SERVER_ERROR else ""
        return f"{prefix}{status} {body['error']['code']}"
    record = body["earguard"]
    if record["verdict"] != "clean":
        return f"FAULT: {record['verdict']} with status 200"
    is_same_clip = abs(record["duration"] - sample.duration_s) <= _DURATION_TOLERANCE_S
    if not is_same_clip or wer(sample.expected_text, body["text"]) > sample.max_wer:
        return f"FAULT: wrong text: {body['text'][:_MAX_QUOTED_CHARACTERS]}"
    return f"{status} expected text"


def _abandon_request(port: int, file: bytes, uploaded_fraction: float) -> str:
    with closing(open_connection(port)) as connection:
        upload_file(connection, file, uploaded_fraction=uploaded_fraction)
        time.sleep(_DISCONNECT_DELAY_S)
    return "disconnected"


def _restart_upstream(upstream: UpstreamProcess, start_time: float, duration_s: float) -> None:
    for fraction in _KILL_FRACTIONS:
        time.sleep(max(0, start_time + fraction * duration_s - time.monotonic()))
        upstream.kill_process()
        time.sleep(_OUTAGE_S)
        upstream.start_process()


def _monitor_server(server: ServerProcess, start_time: float, duration_s: float) -> _HealthLog:
    log = _HealthLog()
    while (elapsed_s := time.monotonic() - start_time) < duration_s:
        period = int(_MEMORY_PERIOD_COUNT * elapsed_s / duration_s)
        log.latencies_s.append(time_call(partial(get_route, server.port, "/healthz"))[1])
        log.readiness_statuses.append(get_route(server.port, "/readyz")[0])
        memory_gb = server.process.memory_info().rss / BYTES_PER_GB
        log.peak_memory_gb[period] = max(memory_gb, log.peak_memory_gb.get(period, 0.0))
        time.sleep(_MONITOR_INTERVAL_S)
    return log
