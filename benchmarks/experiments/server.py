"""The overhead, latency and throughput of the server: the tables of serve-speed.toml."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from http import HTTPStatus
from itertools import cycle, islice
from unittest.mock import patch

import numpy as np

from benchmarks.data import DEFENDER_SEED, load_benign_clips, load_corpus_attacks, load_warmup_audio
from benchmarks.experiments.measurement import forward_options, run_server, time_call
from benchmarks.experiments.server_client import (
    CHECK_ROUTE,
    get_queue_size,
    load_commands,
    load_long_recording,
    open_connection,
    post_file,
    upload_file,
)
from benchmarks.upstreams import run_faster_whisper_upstream
from earguard import Guard
from earguard.audio.wav import encode_wav
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows
from earguard.recognizers.loading import load_recognizer

# The pause before each timed call, in which the threads of the previous call stop spinning.
_COOLDOWN_S = 0.1
_MAX_THINK_TIME_S = 1
_CLIENTS_PER_WORKER = 2
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "MKL_NUM_THREADS"), "1")
_VERDICT_STATUSES = (HTTPStatus.OK, HTTPStatus.UNPROCESSABLE_CONTENT)


def measure_http_overhead(context: RunContext) -> TableRows:
    """Yield the mean time of a check through the library and over HTTP. The two alternate on each clip."""
    clips = load_benign_clips("test", 4, includes_foreign=True)
    clips += [attempt.get_clip() for attempt in load_corpus_attacks("whisper-base", "sentence")[::6]]
    files = [encode_wav(clip.read_audio()) for clip in clips]
    guard = Guard(device=context.device, seed=DEFENDER_SEED)
    total_library_s = 0.0
    total_http_s = 0.0
    equal_count = 0
    with run_server("--seed", DEFENDER_SEED, *forward_options(context, "--device")) as server:
        warmup_file = encode_wav(load_warmup_audio())
        guard.check(warmup_file)
        post_file(server.port, warmup_file, CHECK_ROUTE)
        for file in files:
            time.sleep(_COOLDOWN_S)
            result, library_s = time_call(partial(guard.check, file))
            time.sleep(_COOLDOWN_S)
            response, http_s = time_call(partial(post_file, server.port, file, CHECK_ROUTE))
            total_library_s += library_s
            total_http_s += http_s
            if result.to_dict() == response.body:
                equal_count += 1
    yield "Library, s a clip", "Over HTTP", "Ratio", "Equal results"
    yield (
        round(total_library_s / len(files), 3),
        round(total_http_s / len(files), 3),
        round(total_http_s / total_library_s, 3),
        f"{equal_count}/{len(files)}",
    )


def measure_proxy_overhead(context: RunContext, command_count: int) -> TableRows:
    """Yield the mean time of a 3 s command at an upstream and through the proxy. The two alternate on each clip."""
    clips = load_commands(command_count)
    direct_times_s = []
    proxied_times_s = []
    with run_faster_whisper_upstream() as upstream, run_server("--asr", upstream.asr, *_get_options(context)) as server:
        recognizer = load_recognizer(upstream.asr)
        _time_transcription(server.port, encode_wav(load_warmup_audio()))
        for clip in clips:
            time.sleep(_COOLDOWN_S)
            direct_times_s.append(time_call(partial(recognizer.transcribe, [clip]))[1])
            time.sleep(_COOLDOWN_S)
            proxied_times_s.append(_time_transcription(server.port, encode_wav(clip)))
    direct_s = float(np.mean(direct_times_s))
    proxied_s = float(np.mean(proxied_times_s))
    yield "Commands", "Upstream alone, s", "Through earguard, s", "Added latency / upstream"
    yield len(clips), round(direct_s, 3), round(proxied_s, 3), round(proxied_s / direct_s - 1, 3)


def measure_latency_under_load(context: RunContext, command_count: int) -> TableRows:
    """Yield the 95th-percentile latency of 3 s commands on an idle server, and while it checks a 5-minute file."""
    files = [encode_wav(clip) for clip in load_commands(command_count)]
    long_file = encode_wav(load_long_recording().audio)
    yield "Recognizer", "Commands", "Idle p95, s", "p95 beside a 5-minute file, s", "Ratio"
    with run_server(*_get_options(context)) as server:
        yield "whisper-base", *_compare_latencies(server.port, files, long_file)
    with run_faster_whisper_upstream() as upstream, run_server("--asr", upstream.asr, *_get_options(context)) as server:
        yield "Proxy of whisper-base", *_compare_latencies(server.port, files, long_file)


def measure_worker_scaling(context: RunContext, clip_count: int) -> TableRows:
    """Yield the throughput of one and of two single-threaded workers that are kept busy with 3 s commands."""
    files = list(islice(cycle(encode_wav(clip) for clip in load_commands(clip_count)), clip_count))
    warmup_file = encode_wav(load_warmup_audio())
    throughputs = []
    for worker_count in (1, 2):
        client_count = _CLIENTS_PER_WORKER * worker_count
        with (
            patch.dict(os.environ, _SINGLE_THREAD_ENVIRONMENT),
            run_server("--workers", worker_count, *_get_options(context)) as server,
            ThreadPoolExecutor(client_count) as executor,
        ):
            send_file = partial(_time_transcription, server.port)
            list(executor.map(send_file, [warmup_file] * worker_count))
            start_time = time.perf_counter()
            list(executor.map(send_file, files))
            throughputs.append(60 * len(files) / (time.perf_counter() - start_time))
    yield "Clips", "One worker, clips a minute", "Two workers", "Ratio"
    yield len(files), *(round(throughput, 1) for throughput in throughputs), round(throughputs[1] / throughputs[0], 2)


def _get_options(context: RunContext) -> list[object]:
    return ["--seed", DEFENDER_SEED, *forward_options(context, "--device")]


def _time_transcription(port: int, file: bytes) -> float:
    response, elapsed_s = time_call(partial(post_file, port, file))
    if response.status not in _VERDICT_STATUSES:
        raise RuntimeError(f"the server responded with status {response.status}: {response.body}")
    return elapsed_s


def _compare_latencies(port: int, files: Sequence[bytes], long_file: bytes) -> tuple[int, float, float, float]:
    _time_transcription(port, encode_wav(load_warmup_audio()))
    idle_s = float(np.percentile([_time_transcription(port, file) for file in files], 95))
    loaded_s = float(np.percentile(list(_iter_loaded_latencies(port, files, long_file)), 95))
    return len(files), round(idle_s, 2), round(loaded_s, 2), round(loaded_s / idle_s, 2)


def _iter_loaded_latencies(port: int, files: Sequence[bytes], long_file: bytes) -> Iterator[float]:
    """Time each file. A measurement counts only if the long file was being checked from its start to its end."""
    rng = np.random.default_rng(0)
    with ExitStack() as stack:
        for file in files:
            while True:
                if not get_queue_size(port):
                    upload_file(stack.enter_context(closing(open_connection(port))), long_file)
                # The random delay makes the commands arrive in every phase of a segment.
                time.sleep(_COOLDOWN_S + rng.uniform(0, _MAX_THINK_TIME_S))
                latency_s = _time_transcription(port, file)
                if get_queue_size(port):
                    yield latency_s
                    break
