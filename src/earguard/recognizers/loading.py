"""Loading of recognizers by name."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from earguard.audio import Audio
from earguard.errors import UsageError
from earguard.recognizers import ENGINES
from earguard.recognizers.base import Recognizer
from earguard.recognizers.capabilities import force_language, get_capabilities, validate_fixed_language
from earguard.recognizers.external.faster_whisper import FasterWhisperRecognizer, is_faster_whisper_model
from earguard.recognizers.external.python_callable import CallableRecognizer
from earguard.text.languages import list_language_codes, parse_language

_DEFAULT_ENGINE = "transformers"


class FasterWhisperModel(Protocol):
    """Stands for `faster_whisper.WhisperModel` in annotations, because that package is optional."""

    @property
    def supported_languages(self) -> list[str]: ...

    def transcribe(self, audio: Any) -> Any: ...


type RecognizerSpec = str | os.PathLike[str] | Recognizer | Callable[[Audio], str] | FasterWhisperModel
"""A name for `load_recognizer`, a loaded recognizer or faster-whisper model, or a function from samples to text."""


def load_recognizer(name: str, *, language: str | None = None, device: str | None = None) -> Recognizer:
    """Load a speech recognizer.

    Args:
        name: The Hugging Face ID or directory of a Whisper or CTC model, or `ENGINE:MODEL`. An ID may end
            with `@REVISION`.
        language: A language code or English language name. For Whisper, it replaces language detection. For any
            other model, it declares the language that the model was trained on.
        device: A PyTorch device name. The default is CUDA if it is available, and otherwise the CPU.

    Raises:
        ModelError: The model cannot be loaded.
        UsageError: `language` or `device` is invalid, or the engine's optional dependency is not installed.
    """
    engine, _, model = name.partition(":")
    is_checkpoint_directory = Path(name, "config.json").exists()
    if is_checkpoint_directory or "/" in engine or engine not in ENGINES.list_names():
        engine = _DEFAULT_ENGINE
        model = name
    create_recognizer = ENGINES.load(engine)
    recognizer: Recognizer = create_recognizer(model, parse_language(language), device)
    return recognizer


def validate_recognizer_spec(asr: object) -> None:
    """Raise `UsageError` unless `asr` is a `RecognizerSpec`. It loads no model."""
    if isinstance(asr, type):
        raise UsageError(f"asr is the class {asr.__name__}; expected an instance")
    # A PyTorch module is callable, but maps features to tensors, not samples to text.
    is_function = callable(asr) and not hasattr(asr, "forward")
    if not (isinstance(asr, str | os.PathLike | Recognizer) or is_faster_whisper_model(asr) or is_function):
        raise UsageError(
            "asr must be a model name, a path, a recognizer, a faster_whisper.WhisperModel "
            f"or a function from samples to text, not {type(asr).__name__}"
        )


def adapt_recognizer(asr: object, language: str | None) -> Recognizer:
    """Return the recognizer for a `RecognizerSpec` that is already loaded.

    Raises:
        UsageError: `asr` cannot output `language`.
    """
    language = parse_language(language)
    if is_faster_whisper_model(asr):
        return FasterWhisperRecognizer.from_model(asr, language)
    if isinstance(asr, Recognizer):
        recognizer = apply_language(asr, language)
        if language and recognizer.language is None:
            raise UsageError(
                f"language={language!r} cannot be applied to the loaded recognizer {recognizer.name}; "
                "pass it when the recognizer is loaded"
            )
        return recognizer
    assert callable(asr)
    function: Any = asr if hasattr(asr, "__qualname__") else type(asr)
    # The name is that of the `python` engine, so a profile applies to the function in both forms.
    return CallableRecognizer(f"python:{function.__module__}:{function.__qualname__}", asr, language or "en")


def load_cached_recognizer(name: str, device: str | None, language: str | None = None) -> Recognizer:
    """Return the process-wide instance of a recognizer, loading it on first use."""
    # `functools.cache` keys on the form of a call, so every caller must reach it with the same one.
    return _load_recognizer_once(name, language=language, device=device)


_load_recognizer_once = cache(load_recognizer)


def apply_language(recognizer: Recognizer, language: str | None) -> Recognizer:
    """Return `recognizer` with its output language forced to `language`, as `parse_language` reads it.

    Raises:
        UsageError: `language` is unknown, or the recognizer is fixed to a different one.
    """
    language_code = parse_language(language)
    if language_code is None or language_code == recognizer.language:
        return recognizer
    multilingual = get_capabilities(recognizer).multilingual
    if multilingual is not None and is_language_overridable(recognizer):
        return multilingual.with_language(language_code)
    if recognizer.language:
        validate_fixed_language(recognizer.language, language_code, recognizer.name)
    return force_language(recognizer, language_code)


def is_language_overridable(recognizer: Recognizer) -> bool:
    """Return whether `recognizer.language` is only a default, as for a server that was given no language."""
    return bool(getattr(recognizer, "is_language_overridable", False))


def get_output_languages(recognizer: Recognizer) -> frozenset[str]:
    """Return the language codes that a check may request from `recognizer`."""
    if recognizer.language and not is_language_overridable(recognizer):
        return frozenset({recognizer.language})
    return frozenset(getattr(recognizer, "supported_languages", None) or list_language_codes())
