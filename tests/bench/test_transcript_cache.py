import numpy as np
import pytest

from earguard.bench.transcript_cache import CachingRecognizer, TranscriptCache
from earguard.recognizers.base import Transcript
from earguard.recognizers.capabilities import force_language, get_capabilities, require_window_scaling
from tests.helpers.audio import make_white_noise

CLIP = make_white_noise(0.1)


class FakeRecognizer:
    """Logs each call, and detects English unless a language is forced."""

    name = "fake"
    fingerprint = "fake"

    def __init__(self, calls, language=None):
        self.calls = calls
        self.language = language

    def transcribe(self, clips):
        return [self.transcribe_with_window(clip, 1.0) for clip in clips]

    def transcribe_with_window(self, clip, scale):
        self.calls.append((self.language, scale))
        return Transcript(f"scale {scale}", self.language or "en", logits=np.zeros((2, 3), np.float32))

    def with_language(self, language):
        return FakeRecognizer(self.calls, language)


@pytest.fixture
def calls():
    return []


@pytest.fixture
def cache():
    return TranscriptCache()


@pytest.fixture
def recognizer(calls, cache):
    return CachingRecognizer(FakeRecognizer(calls), cache)


def test_transcribe_cache_hit(recognizer, calls, cache):
    first, second = recognizer.transcribe([CLIP, CLIP.copy()])
    assert second == first
    assert len(calls) == 1
    assert cache.saved_s > 0


def test_transcribe_with_window_caches_per_scale(recognizer, calls):
    window_scaling = require_window_scaling(recognizer, "the test")
    texts = [window_scaling.transcribe_with_window(CLIP, scale).text for scale in (0.5, 2.0, 0.5)]
    assert texts == ["scale 0.5", "scale 2.0", "scale 0.5"]
    assert calls == [(None, 0.5), (None, 2.0)]


def test_with_language_reuses_only_detected_language(recognizer, calls):
    recognizer.transcribe([CLIP])
    languages = [force_language(recognizer, code).transcribe([CLIP])[0].language for code in ("en", "de", "de")]
    assert languages == ["en", "de", "de"]
    assert calls == [(None, 1.0), ("de", 1.0)]


def test_transcribe_recomputes_missing_logits(recognizer, calls, cache):
    other_clip = CLIP[1:]
    recognizer.transcribe([CLIP, other_clip])
    cache.load_entry(cache.to_entry(CLIP))
    cache.requires_logits = True
    recognizer.transcribe([CLIP])
    assert len(calls) == 2
    [transcript] = recognizer.transcribe([other_clip])
    assert len(calls) == 3
    assert transcript.logits is not None


def test_capabilities_absent_from_wrapped_recognizer(cache):
    class BlackBoxRecognizer:
        name = "black box"
        fingerprint = "black box"
        language = "en"

    capabilities = get_capabilities(CachingRecognizer(BlackBoxRecognizer(), cache))
    assert capabilities.window_scaling is None
    assert capabilities.multilingual is None
