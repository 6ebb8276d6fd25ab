"""Generation of a benchmark's attacked clips, through the result cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch

from earguard.attacks.harness import AttackRecord, AttackResult
from earguard.attacks.job import AttackJob
from earguard.attacks.runner import run_cached_attacks
from earguard.audio import Audio
from earguard.audio.wav import PCM16_FULL_SCALE, to_pcm16
from earguard.audio.windows import read
from earguard.bench.clips import Clip
from earguard.bench.context import JobInput
from earguard.bench.evaluator import CachedEvaluator
from earguard.bench.records import ATTACK_ERROR_PREFIX, AttackAttempt, AttackSummary
from earguard.bench.result_cache import CacheEntry, ResultCache
from earguard.errors import LimitError, UsageError
from earguard.jobs.base import ProgressCallback

_CACHE_NAMESPACE = "attack"
_AUDIO_KEY = "pcm"
_MIN_ATTACKS_PER_WORKER = 2


class CarrierRequest(NamedTuple):
    """A clip to attack, and its target."""

    carrier: Clip
    target: str | None

    def load_item(self) -> tuple[Audio, str | None]:
        """Return the item of an `AttackJob`."""
        return self.carrier.read_audio(), self.target


@dataclass(frozen=True)
class _RejectedAttackResult(AttackResult):
    """The result of an attack that could not start."""

    error: str = ""

    def to_dict(self) -> AttackRecord:
        record = super().to_dict()
        record["before"] = f"{ATTACK_ERROR_PREFIX}{self.error}"
        return record


@dataclass(frozen=True, eq=False)
class LenientAttackJob(AttackJob):
    """An attack job that counts an unsuitable carrier, such as one with no word to change, as a failure."""

    def __call__(self, item: tuple[Audio, str | None], on_progress: ProgressCallback) -> AttackResult:
        # Loading stays outside the `try`, because a configuration error must end the run.
        self.load()
        try:
            return super().__call__(item, on_progress)
        except (UsageError, LimitError) as error:
            _, target = item
            return _RejectedAttackResult(goal=self.goal or "", target=target, before="", steps=0, error=str(error))


class _AttackKey(NamedTuple):
    """The cache key of a request, with the carrier that is needed to rebuild its clip."""

    cache_key: object
    carrier: Clip


@dataclass(frozen=True)
class _AttackResultCache:
    """The `AttackCache` of one job. Its entries read the attacked audio from disk on demand."""

    cache: ResultCache
    attack_name: str
    job: AttackJob
    recognizer_fingerprint: str

    def create_key(self, request: CarrierRequest) -> _AttackKey:
        serialized_request = self.job.serialize_request([request.carrier.read_audio()], request.target)
        return _AttackKey([self.recognizer_fingerprint, serialized_request], request.carrier)

    def read_entry(self, key: _AttackKey) -> AttackAttempt | None:
        entry = self.cache.read_entry(_CACHE_NAMESPACE, key.cache_key)
        return None if entry is None else self._create_attempt(key, entry)

    def write_entry(self, key: _AttackKey, result: AttackResult) -> AttackAttempt:
        tensors = {_AUDIO_KEY: torch.from_numpy(to_pcm16(read(result.wav)))} if result.wav else {}
        entry = CacheEntry(result.to_dict(), tensors)
        self.cache.write_entry(_CACHE_NAMESPACE, key.cache_key, entry)
        return self._create_attempt(key, entry)

    def _create_attempt(self, key: _AttackKey, entry: CacheEntry) -> AttackAttempt:
        summary = AttackSummary.from_dict(entry.value)
        if not summary.is_success:
            return AttackAttempt(summary, None)
        read_audio = partial(self._read_attacked_audio, key.cache_key)
        clip = key.carrier.create_attacked_clip(f"{self.attack_name}-{key.carrier.name}", read_audio)
        return AttackAttempt(summary, clip)

    def _read_attacked_audio(self, cache_key: object) -> Audio:
        entry = self.cache.read_entry(_CACHE_NAMESPACE, cache_key)
        assert entry is not None
        return (entry.tensors[_AUDIO_KEY] / PCM16_FULL_SCALE).numpy()


def generate_attacks(
    evaluator: CachedEvaluator,
    attack_name: str,
    job: AttackJob,
    requests: Sequence[CarrierRequest],
    success_count: int | None = None,
) -> list[AttackAttempt]:
    """Attack the carriers in order, and return an attempt for each one that was tried.

    Args:
        evaluator: Provides the recognizer, the cache and the workers.
        attack_name: Names the attacked clips and the progress stage.
        job: The attack.
        requests: The carriers and their targets.
        success_count: The number of successes at which to stop, or None to attack every carrier.

    Raises:
        UsageError: The attack could not start on any carrier.
    """
    context = evaluator.context
    cache = _AttackResultCache(context.cache, attack_name, job, evaluator.recognizer_fingerprint)

    def execute_attacks(pending: Sequence[CarrierRequest]) -> Iterator[tuple[int, AttackResult]]:
        inputs = [JobInput(request.carrier.name, request.load_item) for request in pending]
        return context.run_job(f"Attacking: {attack_name}", job, inputs, len(inputs) // _MIN_ATTACKS_PER_WORKER)

    attempts: list[AttackAttempt] = []
    while True:
        batch = requests[len(attempts) :]
        if success_count is not None:
            missing_count = success_count - sum(attempt.summary.is_success for attempt in attempts)
            batch = batch[:missing_count]
        if not batch:
            break
        attempts += run_cached_attacks(batch, cache, execute_attacks)

    if attempts and all(attempt.summary.step_count == 0 for attempt in attempts):
        reason = attempts[0].summary.error or "the attack made no step"
        raise UsageError(f"the attack {attack_name} could not start on any clip; on the first clip: {reason}")
    return attempts
