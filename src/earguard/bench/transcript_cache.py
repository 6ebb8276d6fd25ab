"""Memoization of transcripts, so that all defenses and runs together transcribe the same audio only once."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from earguard.audio import Audio
from earguard.bench.result_cache import CacheEntry, compute_digest
from earguard.recognizers.base import Recognizer, Transcript
from earguard.recognizers.capabilities import RecognizerWrapper, force_language, require_window_scaling

_DEFAULT_WINDOW_SCALE = 1.0
# These limits admit the logits of a CTC model and exclude Whisper's.
_STORED_VOCABULARY_LIMIT = 1000
_MAX_STORED_LOGIT_COUNT = 250_000


class _CachedTranscript(NamedTuple):
    """Stored as a JSON array, so the field order is part of the format."""

    text: str
    language: str
    elapsed_s: float


class TranscriptCache:
    """The transcripts of one clip and of every transformed copy that a defense makes of it.

    Attributes:
        requires_logits: Whether a cached transcript without logits counts as a miss.
        saved_s: The total original compute time of all cache hits. A defense's run time includes it.
    """

    def __init__(self) -> None:
        self._transcripts: dict[str, _CachedTranscript] = {}
        self._logits: dict[str, Tensor] = {}
        self.requires_logits = False
        self.saved_s = 0.0

    def load_entry(self, entry: CacheEntry) -> None:
        """Replace the content with the stored transcripts of the next clip."""
        self._transcripts = {key: _CachedTranscript(*fields) for key, fields in entry.value.items()}
        self._logits = dict(entry.tensors)
        self.requires_logits = False
        self.saved_s = 0.0

    def to_entry(self, clip: Audio) -> CacheEntry:
        """Return all transcripts, and the logits of the untransformed `clip` if they are small enough."""
        value = {key: list(transcript) for key, transcript in self._transcripts.items()}
        key = _format_key(clip, _DEFAULT_WINDOW_SCALE)
        logits = self._logits.get(key)
        if logits is None or logits.shape[1] >= _STORED_VOCABULARY_LIMIT or logits.numel() > _MAX_STORED_LOGIT_COUNT:
            return CacheEntry(value)
        return CacheEntry(value, {key: logits})

    def get_transcript(
        self, clip: Audio, window_scale: float, forced_language: str | None, transcribe: Callable[[], Transcript]
    ) -> Transcript:
        """Return the cached transcript, or call `transcribe` and cache its result."""
        key = self._select_key(clip, window_scale, forced_language)
        cached = self._transcripts.get(key)
        if cached is not None and (key in self._logits or not self.requires_logits):
            self.saved_s += cached.elapsed_s
            return Transcript(
                cached.text, cached.language, logits=None if key not in self._logits else self._logits[key].numpy()
            )
        start_time = time.perf_counter()
        transcript = transcribe()
        elapsed_s = time.perf_counter() - start_time
        self._transcripts[key] = _CachedTranscript(transcript.text, transcript.language, elapsed_s)
        if transcript.logits is not None:
            self._logits[key] = torch.tensor(transcript.logits)
        return transcript

    def _select_key(self, clip: Audio, window_scale: float, forced_language: str | None) -> str:
        key = _format_key(clip, window_scale)
        if not forced_language:
            return key
        # Forcing the language that the recognizer detected by itself gives the same transcript.
        unforced = self._transcripts.get(key)
        if unforced is not None and unforced.language == forced_language:
            return key
        return f"{key} {forced_language}"


class CachingRecognizer(RecognizerWrapper):
    """A recognizer whose transcripts go through a `TranscriptCache`.

    Args:
        recognizer: The recognizer to wrap.
        cache: Shared with the wrappers that `with_language` returns.
        forced_language: The language of `recognizer`, if `with_language` forced it.
    """

    def __init__(self, recognizer: Recognizer, cache: TranscriptCache, forced_language: str | None = None) -> None:
        super().__init__(recognizer)
        self._cache = cache
        self._forced_language = forced_language
        if self.capabilities.window_scaling is not None:
            self.capabilities = replace(self.capabilities, window_scaling=self)
        if self.capabilities.multilingual is not None:
            self.capabilities = replace(self.capabilities, multilingual=self)

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        transcripts = []
        for clip in clips:
            transcribe = partial(self._transcribe_uncached, clip)
            transcript = self._cache.get_transcript(clip, _DEFAULT_WINDOW_SCALE, self._forced_language, transcribe)
            transcripts.append(transcript)
        return transcripts

    def transcribe_with_window(self, clip: Audio, scale: float) -> Transcript:
        window_scaling = require_window_scaling(self.wrapped, "transcribe_with_window")
        transcribe = partial(window_scaling.transcribe_with_window, clip, scale)
        return self._cache.get_transcript(clip, scale, self._forced_language, transcribe)

    def with_language(self, language: str) -> Recognizer:
        recognizer = force_language(self.wrapped, language)
        if recognizer is self.wrapped:
            return self
        return CachingRecognizer(recognizer, self._cache, recognizer.language)

    def _transcribe_uncached(self, clip: Audio) -> Transcript:
        return self.wrapped.transcribe([clip])[0]


def _format_key(clip: Audio, window_scale: float) -> str:
    return f"{compute_digest(clip.tobytes())} {window_scale}"
