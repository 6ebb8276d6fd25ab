"""Checking and calibration as jobs for a worker pool."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from earguard.audio import AudioSource
from earguard.calibration.fitting import CalibrationSample
from earguard.guard.guard import Guard
from earguard.guard.pipeline import DetectionPipeline
from earguard.guard.result import Result
from earguard.jobs.base import Job, ProgressCallback


@dataclass(frozen=True, eq=False)
class _GuardJob(Job):
    """A job whose items are a recording and its external transcript, or None."""

    guard: Guard
    """Must have loaded no model. Its secret key is copied with it, so all workers give a clip the same verdict."""

    @cached_property
    def _worker_guard(self) -> Guard:
        """A copy to load models into, so that `guard` stays cheap to pickle."""
        return deepcopy(self.guard)


@dataclass(frozen=True, eq=False)
class CheckJob(_GuardJob):
    """Checks each recording."""

    transcript_modes: frozenset[bool]
    """Contains True if any item has an external transcript, and False if any has none."""

    def load(self) -> None:
        for is_external in self.transcript_modes:
            self._worker_guard.get_profile(external_transcript=is_external)

    def __call__(self, item: tuple[AudioSource, str | None], on_progress: ProgressCallback) -> Result:
        def report_progress(processed_s: float) -> None:
            on_progress(f"{processed_s:.0f} s checked")

        source, transcript = item
        return self._worker_guard.check(source, transcript=transcript, on_progress=report_progress)


@dataclass(frozen=True, eq=False)
class CalibrationJob(_GuardJob):
    """Scores each recording without a profile."""

    external_transcript: bool

    def load(self) -> DetectionPipeline:
        return self._worker_guard.get_pipeline(external_transcript=self.external_transcript)

    def __call__(self, item: tuple[AudioSource, str | None], on_progress: ProgressCallback) -> CalibrationSample | None:
        source, transcript = item
        return self.load().run(source, transcript=transcript).calibration_sample
