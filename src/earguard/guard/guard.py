"""The public entry point for checking recordings."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from types import UnionType
from typing import Any

from earguard.audio import AudioSource
from earguard.calibration.builtin_profiles import select_builtin_profile
from earguard.calibration.migration import resolve_user_profile
from earguard.calibration.profile import TRAINED_PROFILE_FILENAME, Profile
from earguard.detectors import DEFAULT_DETECTOR
from earguard.detectors.spec import DefenseLike, DefenseSpec
from earguard.errors import UsageError
from earguard.guard.decision import build_result
from earguard.guard.pipeline import DetectionPipeline
from earguard.guard.result import Result
from earguard.guard.rng import KeyedRngFactory
from earguard.recognizers import DEFAULT_ASR
from earguard.recognizers.base import Recognizer, SupportsPreloading
from earguard.recognizers.loading import (
    RecognizerSpec,
    adapt_recognizer,
    apply_language,
    get_output_languages,
    is_language_overridable,
    load_recognizer,
    validate_recognizer_spec,
)
from earguard.recognizers.options import apply_engine_options, parse_engine_options
from earguard.text.critical_words import parse_critical_words
from earguard.text.languages import parse_language

type ProgressCallback = Callable[[float], object]

_load_lock = threading.RLock()
"""Serializes the loading of models, which all guards of a process share."""


class Guard:
    """Protects one recognizer. Models are loaded on first use, or by `load`. It is thread-safe.

    Args:
        asr: A Whisper or CTC model on Hugging Face or in a directory, `ENGINE:MODEL`, a loaded recognizer, a
            `faster_whisper.WhisperModel`, or a function from mono 16 kHz float32 samples to text.
        detector: A name from `earguard list`, optionally as `NAME:OPTION=VALUE`, or `NAME:DIRECTORY` if trained.
            It can also be a class, an instance or a function.
        profile: A profile that `calibrate` fitted for this recognizer and detector, or its path. The default is the
            one in a trained detector's directory, or else a built-in one.
        language: Forces the output language of Whisper or a server. For any other model, the language that it was
            trained on.
        device: A PyTorch device name. The default is CUDA if available.
        seed: Makes the random transforms reproducible by anyone, for experiments. The default is a secret key.
        critical_words: Words or phrases to test as strictly as numbers, negations and common opposites.
        engine_options: Decoding options of faster-whisper or a server, such as `beam_size` and `prompt`.

    Raises:
        EarguardError: An argument is invalid.
    """

    def __init__(
        self,
        asr: RecognizerSpec = DEFAULT_ASR,
        *,
        detector: DefenseLike = DEFAULT_DETECTOR,
        profile: str | os.PathLike[str] | Profile | None = None,
        language: str | None = None,
        device: str | None = None,
        seed: int | None = None,
        critical_words: Iterable[str] = (),
        engine_options: Mapping[str, object] | None = None,
    ) -> None:
        validate_recognizer_spec(asr)
        _validate_type("profile", profile, str | os.PathLike | Profile | None, "a path or a Profile")
        _validate_type("language", language, str | None, "a string")
        _validate_type("seed", seed, Integral | None, "an integer")
        _validate_type("critical_words", critical_words, Iterable, "a list of strings")
        self._asr = asr
        self._spec = DefenseSpec.parse(detector)
        self._user_profile = _load_user_profile(profile, self._spec)
        self._language = language
        self._device = None if device is None else str(device)
        self._critical_words = parse_critical_words(critical_words)
        self._engine_options = parse_engine_options({} if engine_options is None else engine_options)
        self._rng_factory = KeyedRngFactory(seed)
        self._check_lock = threading.Lock()
        # Both are keyed by whether the transcript is external.
        self._pipelines: dict[bool, DetectionPipeline] = {}
        self._profiles: dict[bool, Profile] = {}
        self._pipelines_by_language: dict[str, DetectionPipeline] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_check_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _check_lock=threading.Lock())

    def check(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        transcript: str | None = None,
        language: str | None = None,
        engine_options: Mapping[str, object] | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Result:
        """Check a recording of any length.

        Args:
            audio: A path, encoded bytes, a binary file, or an array of shape (samples,) or (samples, channels).
            sample_rate: In Hz; required for an array.
            transcript: An external transcript to check instead of running the recognizer.
            language: The language of this recording: it forces the output language, or labels `transcript`.
            engine_options: Overrides the guard's decoding options for this recording.
            on_progress: Called with the seconds of audio processed so far. An exception from it cancels the check.

        Raises:
            EarguardError: An argument is invalid, or the recording could not be checked.
        """
        _validate_type("sample_rate", sample_rate, Real | None, "a number")
        _validate_type("transcript", transcript, str | None, "a string")
        _validate_type("language", language, str | None, "a string")
        _validate_callback(on_progress)
        options = parse_engine_options({} if engine_options is None else engine_options)
        is_external = transcript is not None
        if is_external and options.model_fields_set:
            raise UsageError("engine_options cannot be combined with transcript=, which replaces the recognizer")
        language = parse_language(language)

        profile = self.get_profile(external_transcript=is_external)
        pipeline = self._select_pipeline(is_external, language)
        recognizer = None if pipeline.recognizer is None else apply_engine_options(pipeline.recognizer, options)
        with self._serialize_segments(on_progress, is_external=is_external) as report_progress:
            summary = pipeline.run(
                audio,
                sample_rate,
                transcript=transcript,
                language=language,
                recognizer=recognizer,
                profile=profile,
                critical_words=self._critical_words,
                on_progress=report_progress,
            )
        path = os.fspath(audio) if isinstance(audio, str | os.PathLike) else None
        return build_result(summary, profile, path=path, transcript=transcript)

    async def check_async(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        transcript: str | None = None,
        language: str | None = None,
        engine_options: Mapping[str, object] | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Result:
        """Run `check` on a thread of the event loop's default executor. Cancellation stops it after its segment.

        `on_progress` is called on that thread.
        """
        _validate_callback(on_progress)
        is_abandoned = threading.Event()

        def report_progress(processed_s: float) -> None:
            if is_abandoned.is_set():
                raise asyncio.CancelledError
            if on_progress is not None:
                on_progress(processed_s)

        try:
            return await asyncio.to_thread(
                self.check,
                audio,
                sample_rate=sample_rate,
                transcript=transcript,
                language=language,
                engine_options=engine_options,
                on_progress=report_progress,
            )
        finally:
            is_abandoned.set()

    def load(self, *, given: bool = False) -> Profile:
        """Load the models, and return the profile that checks will use.

        Args:
            given: Prepare for checks with `transcript=`, which do not load the recognizer.

        Raises:
            ProfileError: The profile was fitted for another configuration, or there is none.
        """
        profile = self.get_profile(external_transcript=given)
        self.get_pipeline(external_transcript=given).preload_models()
        return profile

    def get_profile(self, *, external_transcript: bool = False) -> Profile:
        """Return the profile as `load` does, but leave each auxiliary model to be loaded when a check needs it."""
        return _get_or_load(self._profiles, external_transcript, lambda: self._select_profile(external_transcript))

    def get_pipeline(self, *, external_transcript: bool = False) -> DetectionPipeline:
        """Return the pipeline, loading its models on first use. It does not require a profile."""

        def load_pipeline() -> DetectionPipeline:
            return self._create_pipeline(None if external_transcript else self._load_recognizer())

        return _get_or_load(self._pipelines, external_transcript, load_pipeline)

    def get_recognizer(self) -> Recognizer:
        """Return the protected recognizer, loading the models on first use."""
        recognizer = self.get_pipeline().recognizer
        assert recognizer is not None
        return recognizer

    def list_verifiable_languages(self) -> list[str]:
        """Return the sorted codes of the languages that the recognizer can output and the detector can verify."""
        languages = get_output_languages(self.get_recognizer())
        detector_languages = self.get_pipeline().supported_languages
        return sorted(languages if detector_languages is None else languages & detector_languages)

    def supports_parallel_checks(self, *, external_transcript: bool = False) -> bool:
        """Return whether the detector and the recognizer are known to be thread-safe."""
        if self._spec.name != DEFAULT_DETECTOR:
            return False
        return external_transcript or bool(getattr(self.get_recognizer(), "is_thread_safe", False))

    @contextmanager
    def _serialize_segments(
        self, on_progress: ProgressCallback | None, *, is_external: bool
    ) -> Iterator[ProgressCallback | None]:
        """Hold a lock unless checks may run in parallel. Yield a callback that calls `on_progress` without the lock."""
        if self.supports_parallel_checks(external_transcript=is_external):
            yield on_progress
            return

        def report_progress(processed_s: float) -> None:
            self._check_lock.release()
            try:
                if on_progress is not None:
                    on_progress(processed_s)
            finally:
                self._check_lock.acquire()

        with self._check_lock:
            yield report_progress

    def _select_profile(self, is_external: bool) -> Profile:
        pipeline = self.get_pipeline(external_transcript=is_external)
        if self._user_profile is None:
            profile = select_builtin_profile(pipeline.profile_key, pipeline.family)
        else:
            profile = resolve_user_profile(self._user_profile, pipeline.profile_key, pipeline.family)
        if self._critical_words and profile.word_threshold is None:
            raise UsageError(
                "critical_words requires a profile with a word threshold; "
                "run `earguard calibrate` with the default detector, witness"
            )
        return profile

    def _select_pipeline(self, is_external: bool, language: str | None) -> DetectionPipeline:
        """Return the pipeline for a check. A detector is bound to its recognizer's language, even to a default one."""
        pipeline = self.get_pipeline(external_transcript=is_external)
        recognizer = pipeline.recognizer
        if recognizer is None or not language or language == recognizer.language:
            return pipeline
        if not is_language_overridable(recognizer):
            return pipeline
        return _get_or_load(
            self._pipelines_by_language, language, lambda: self._create_pipeline(apply_language(recognizer, language))
        )

    def _create_pipeline(self, recognizer: Recognizer | None) -> DetectionPipeline:
        return DetectionPipeline(recognizer, self._spec, self._rng_factory, self._device)

    def _load_recognizer(self) -> Recognizer:
        if isinstance(self._asr, str | os.PathLike):
            recognizer = load_recognizer(os.fspath(self._asr), language=self._language, device=self._device)
        else:
            recognizer = adapt_recognizer(self._asr, self._language)
        if isinstance(recognizer, SupportsPreloading):
            recognizer.preload_models()
        return apply_engine_options(recognizer, self._engine_options)


def _get_or_load[Key, Value](cache: dict[Key, Value], key: Key, load_value: Callable[[], Value]) -> Value:
    if key not in cache:
        with _load_lock:
            if key not in cache:
                cache[key] = load_value()
    return cache[key]


def _validate_type(name: str, value: object, expected_type: type | UnionType, description: str) -> None:
    if not isinstance(value, expected_type):
        raise UsageError(f"{name} must be {description}, not {type(value).__name__}")


def _validate_callback(on_progress: object) -> None:
    if on_progress is not None and not callable(on_progress):
        raise UsageError(f"on_progress must be a function, not {type(on_progress).__name__}")


def _load_user_profile(profile: str | os.PathLike[str] | Profile | None, spec: DefenseSpec) -> Profile | None:
    """Return the given profile, or the one that was saved with a trained detector, or None."""
    if isinstance(profile, Profile):
        return profile
    if profile is not None:
        return Profile.load(profile)
    if spec.weights_directory is not None and (spec.weights_directory / TRAINED_PROFILE_FILENAME).exists():
        return Profile.load(spec.weights_directory / TRAINED_PROFILE_FILENAME)
    return None
