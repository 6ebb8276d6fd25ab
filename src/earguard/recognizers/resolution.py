"""Resolution of a recognizer that is given as a name, an instance, a class or a function."""

import os
from collections.abc import Callable
from typing import Any

from earguard.object_digest import compute_object_digest, is_builtin_recognizer
from earguard.recognizers.base import Recognizer
from earguard.recognizers.loading import adapt_recognizer, load_cached_recognizer, validate_recognizer_spec
from earguard.registry import import_user_object

type RecognizerReference = str | Recognizer
"""A name that each process loads by itself, or an instance, which is pickled for a worker."""
type RecognizerLike = str | os.PathLike[str] | Recognizer | Callable[..., Any]
"""A reference, a checkpoint directory, a class that takes no arguments, or a function from samples to text."""

_MAIN_MODULE_PREFIX = "python:__main__:"


def create_recognizer_reference(asr: RecognizerLike, language: str | None = None) -> RecognizerReference:
    """Return a name unchanged, without loading its model. Convert any other value to a recognizer.

    Raises:
        UsageError: `asr` has an unsupported type, or cannot output `language`.
    """
    if isinstance(asr, str | os.PathLike):
        name = os.fspath(asr)
        if not name.startswith(_MAIN_MODULE_PREFIX):
            return name
        # A worker has another `__main__`, and a notebook can rebind the name.
        asr = import_user_object(name.removeprefix("python:"))
    instance: object = asr() if isinstance(asr, type) else asr
    validate_recognizer_spec(instance)
    return adapt_recognizer(instance, language)


def resolve_recognizer(reference: RecognizerReference, device: str | None, language: str | None) -> Recognizer:
    """Return the process-wide recognizer of a name. An instance already has its device and language."""
    return load_cached_recognizer(reference, device, language) if isinstance(reference, str) else reference


def compute_cache_fingerprint(recognizer: Recognizer) -> str:
    """Return the fingerprint, plus a digest of any user-defined code, which a notebook can change at any time."""
    if is_builtin_recognizer(recognizer):
        return recognizer.fingerprint
    return f"{recognizer.fingerprint}@{compute_object_digest(recognizer)}"


def get_recognizer_name(reference: RecognizerReference) -> str:
    return reference if isinstance(reference, str) else reference.name
