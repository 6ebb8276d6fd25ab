"""The Prometheus metrics of the servers."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from earguard.guard.result import Result, Verdict

_CHECK_DURATION_BUCKETS_S = (0.25, 0.5, 1, 2, 4, 8, 16, 60, 300)


class Metrics:
    """The collectors of one service, in their own registry."""

    def __init__(self, get_queue_size: Callable[[], float], get_upload_count: Callable[[], float]) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        self._clips = Counter("earguard_clips", "Checked clips, by verdict.", ["verdict"], registry=registry)
        self._errors = Counter("earguard_errors", "Errors, by code. Excludes verdicts.", ["code"], registry=registry)
        self._audio_seconds = Counter("earguard_audio_seconds", "Duration of checked audio.", registry=registry)
        self._check_duration = Histogram(
            "earguard_check_seconds",
            "Latency of one check, including its wait.",
            buckets=_CHECK_DURATION_BUCKETS_S,
            registry=registry,
        )
        queue_size = Gauge("earguard_queue", "Clips that are queued or being checked.", registry=registry)
        queue_size.set_function(get_queue_size)
        Gauge("earguard_uploads", "Uploads in progress.", registry=registry).set_function(get_upload_count)
        ProcessCollector(registry=registry)
        for verdict in Verdict:
            self._clips.labels(verdict)  # Exports the series with the value 0.

    def record_result(self, result: Result, latency_s: float) -> None:
        self._check_duration.observe(latency_s)
        self._clips.labels(result.verdict).inc()
        self._audio_seconds.inc(result.duration)

    def record_error(self, code: str) -> None:
        self._errors.labels(code).inc()
