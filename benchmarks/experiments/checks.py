"""Cached runs of the default guard that keep the whole JSON record of each result."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.data import DEFENDER_SEED, MODELS
from earguard import Guard
from earguard.audio.wav import encode_wav
from earguard.bench.clips import Clip
from earguard.bench.context import JobInput, RunContext
from earguard.bench.metrics.statistics import estimate_proportion
from earguard.bench.result_cache import CacheEntry
from earguard.detectors.witness.config import DEFAULT_CONFIG
from earguard.guard.job import CheckJob

DEFAULT_MODEL = "whisper-base"
_CACHE_NAMESPACE = "checks"
_MIN_CHECKS_PER_WORKER = 10

type Record = dict[str, Any]


class Check(NamedTuple):
    clip: Clip
    transcript: str | None
    """None to check the recognizer's own transcript."""
    keeps_channels: bool = False
    """Whether to check the clip's source file instead of its mono samples."""


def run_checks(
    context: RunContext,
    checks: Sequence[Check],
    asr: str = MODELS[DEFAULT_MODEL],
    engine_options: dict[str, object] | None = None,
) -> list[Record]:
    """Return the record of each check, through the cache and the workers."""

    def get_key(check: Check) -> object:
        detector_key = [DEFAULT_CONFIG.version, DEFAULT_CONFIG.compute_digest()]
        return [*detector_key, asr, engine_options, check.clip.digest, check.transcript, check.keeps_channels]

    def load_item(check: Check) -> tuple[bytes, str | None]:
        clip = check.clip
        content = Path(clip.entry.path).read_bytes() if check.keeps_channels else encode_wav(clip.read_audio())
        return content, check.transcript

    cache = context.cache
    pending = [check for check in checks if cache.read_entry(_CACHE_NAMESPACE, get_key(check)) is None]
    guard = Guard(asr, device=context.device, seed=DEFENDER_SEED, engine_options=engine_options)
    job = CheckJob(context.device, guard, frozenset(check.transcript is not None for check in pending))
    inputs = [JobInput(check.clip.name, partial(load_item, check)) for check in pending]
    for index, result in context.run_job("Checking", job, inputs, len(inputs) // _MIN_CHECKS_PER_WORKER):
        cache.write_entry(_CACHE_NAMESPACE, get_key(pending[index]), CacheEntry(result.to_dict()))
    entries = [cache.read_entry(_CACHE_NAMESPACE, get_key(check)) for check in checks]
    return [entry.value for entry in entries if entry is not None]


def count_refusals(records: Sequence[Record]) -> tuple[object, object]:
    """Return the rates of any verdict but `clean`, and of a contradicted word."""
    is_refused = [record["verdict"] != "clean" for record in records]
    is_contradicted = ["contradicted_word" in record["reasons"] for record in records]
    return estimate_proportion(is_refused), estimate_proportion(is_contradicted)
