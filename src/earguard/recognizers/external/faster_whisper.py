"""The `faster-whisper` engine: Whisper on CTranslate2, as a black box."""

import copy
import logging
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from earguard.audio import SAMPLE_RATE, Audio
from earguard.errors import ModelError, UsageError
from earguard.optional_dependencies import import_optional
from earguard.recognizers.base import Transcript
from earguard.recognizers.capabilities import validate_fixed_language
from earguard.recognizers.details import EngineSegment, EngineWord, TranscriptDetails
from earguard.recognizers.fingerprint import compute_file_fingerprint
from earguard.recognizers.options import EngineOptions

_LOADED_MODEL_NAME = "faster-whisper:WhisperModel"
_DEVICE_PATTERN = re.compile(r"cpu|cuda(:\d+)?")
_REQUIRED_FILENAMES = ("model.bin", "config.json")
_logger = logging.getLogger("earguard")


class FasterWhisperRecognizer:
    """A faster-whisper model. By default it decodes greedily, without temperature fallback. On a CPU it uses int8.

    Args:
        model: A faster-whisper model name, a Hugging Face ID or a directory.
        language: The language to force, or None to detect it.
        device: "cpu", "cuda" or "cuda:N". The default is CUDA if it works.
    """

    supported_options = frozenset(
        {"prompt", "hotwords", "keywords", "temperature", "beam_size", "segment_timestamps", "word_timestamps"}
    )
    is_thread_safe = True

    def __init__(self, model: str, language: str | None = None, device: str | None = None) -> None:
        self.name = f"faster-whisper:{model}"
        if device and not _DEVICE_PATTERN.fullmatch(device):
            raise UsageError(f"cannot use device={device!r}: faster-whisper supports cpu, cuda and cuda:N")
        faster_whisper = import_optional("faster_whisper", "faster-whisper")
        try:
            model_directory = _find_model_directory(faster_whisper, model)
            self._model = _load_model(faster_whisper, model_directory, device)
        except Exception as error:
            cause = str(error).strip().splitlines()[0]
            raise ModelError(f"cannot load the model {self.name!r}: {cause}") from error
        self._initialize_state(language, compute_file_fingerprint([Path(model_directory, "model.bin")]))

    @classmethod
    def from_model(cls, model: Any, language: str | None = None) -> Self:
        """Wrap a loaded `faster_whisper.WhisperModel`. It exposes neither weights nor a path to fingerprint."""
        recognizer = cls.__new__(cls)
        recognizer.name = _LOADED_MODEL_NAME
        recognizer._model = model
        recognizer._initialize_state(language, _LOADED_MODEL_NAME)
        return recognizer

    @property
    def supported_languages(self) -> frozenset[str]:
        # faster-whisper lists the languages of large-v3 for every multilingual model.
        codes = self._model.supported_languages
        return frozenset(code for code in codes if self._model.hf_tokenizer.token_to_id(f"<|{code}|>") is not None)

    def with_language(self, language: str) -> Self:
        if language not in self.supported_languages:
            raise UsageError(f"language={language!r} is not supported by {self.name}")
        recognizer = copy.copy(self)
        recognizer.language = language
        return recognizer

    def with_options(self, options: EngineOptions) -> Self:
        recognizer = copy.copy(self)
        recognizer._options = self._options.apply_overrides(options)
        # A profile is specific to the decoding method.
        beam_size = recognizer._options.beam_size
        recognizer.fingerprint = self._weights_fingerprint + (f":beam_size={beam_size}" if beam_size > 1 else "")
        return recognizer

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        return [self._transcribe_clip(clip) for clip in clips]

    def _initialize_state(self, language: str | None, fingerprint: str) -> None:
        self.language = language
        if not self._model.model.is_multilingual:
            self.language = validate_fixed_language("en", language, self.name)
        self.fingerprint = fingerprint
        self._weights_fingerprint = fingerprint
        self._options = EngineOptions()

    def _transcribe_clip(self, clip: Audio) -> Transcript:
        options = self._options
        segments, transcription_info = self._model.transcribe(
            clip,
            language=self.language,
            beam_size=options.beam_size,
            temperature=options.temperature or 0,
            initial_prompt=options.prompt,
            hotwords=", ".join([*options.hotwords, *options.keywords]) or None,
            # With word timestamps but no timestamp tokens, it decodes the audio after the last word a second time.
            without_timestamps=not (options.segment_timestamps or options.word_timestamps),
            word_timestamps=options.word_timestamps,
        )
        details = TranscriptDetails(segments=tuple(_convert_segment(segment) for segment in segments))
        text = "".join(segment.text for segment in details.segments)
        return Transcript(text.strip(), transcription_info.language, details=details)


def is_faster_whisper_model(value: object) -> bool:
    """Return whether `value` is a `faster_whisper.WhisperModel`, without importing that optional package."""
    module = sys.modules.get("faster_whisper")
    return module is not None and isinstance(value, module.WhisperModel)


def _find_model_directory(faster_whisper: Any, model: str) -> str:
    """Prefer the cache, because newer weights on the hub would invalidate a calibrated profile."""
    if model and Path(model).is_dir():
        return model
    with suppress(OSError):
        directory: str = faster_whisper.download_model(model, local_files_only=True)
        if all(Path(directory, filename).exists() for filename in _REQUIRED_FILENAMES):
            return directory
    return str(faster_whisper.download_model(model))


def _load_model(faster_whisper: Any, directory: str, device: str | None) -> Any:
    if not device and sys.modules["ctranslate2"].get_cuda_device_count():
        try:
            model = _load_model(faster_whisper, directory, "cuda")
            # CTranslate2 loads cuBLAS, which its wheel does not install, only on first use.
            list(model.transcribe(np.zeros(SAMPLE_RATE, np.float32), max_new_tokens=1)[0])
        except RuntimeError as error:
            _logger.warning("faster-whisper cannot use CUDA, so it runs on the CPU: %s", error)
        else:
            return model
    device_type, _, index = (device or "cpu").partition(":")
    compute_type = "int8" if device_type == "cpu" else "default"
    return faster_whisper.WhisperModel(
        directory, device=device_type, device_index=int(index or 0), compute_type=compute_type
    )


def _convert_segment(segment: Any) -> EngineSegment:
    words = tuple(
        EngineWord(word.word, float(word.start), float(word.end), float(word.probability))
        for word in segment.words or ()
    )
    return EngineSegment(
        text=segment.text,
        start=float(segment.start),
        end=float(segment.end),
        tokens=tuple(segment.tokens),
        temperature=segment.temperature,
        avg_logprob=segment.avg_logprob,
        no_speech_prob=segment.no_speech_prob,
        compression_ratio=segment.compression_ratio,
        words=words,
    )
