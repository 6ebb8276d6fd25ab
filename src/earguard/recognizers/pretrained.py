"""The `transformers` engine: Whisper and CTC checkpoints from Hugging Face or a directory."""

import copy
from functools import cache
from pathlib import Path

from earguard.backends.checkpoint import PINNED_REVISIONS, fetch_checkpoint
from earguard.backends.selection import Backend, select_backend
from earguard.recognizers.ctc.recognizer import TransformersCtcRecognizer
from earguard.recognizers.whisper.recognizer import WhisperRecognizer


def load_pretrained_recognizer(
    name: str, language: str | None = None, device: str | None = None
) -> WhisperRecognizer | TransformersCtcRecognizer:
    """Return the recognizer class that matches the `model_type` of the checkpoint `name`. Weights load on first use."""
    backend = select_backend(device)
    if name not in PINNED_REVISIONS or Path(name).exists():
        return _create_recognizer(name, language, backend)
    # The weights of a pinned model never change, so the guards of a process share them with the auxiliary models.
    recognizer = _get_shared_recognizer(name, backend)
    if language in (None, recognizer.language):
        return copy.copy(recognizer)
    if isinstance(recognizer, WhisperRecognizer):
        return recognizer.with_language(language)
    return _create_recognizer(name, language, backend)


@cache
def _get_shared_recognizer(name: str, backend: Backend) -> WhisperRecognizer | TransformersCtcRecognizer:
    return _create_recognizer(name, None, backend)


def _create_recognizer(
    name: str, language: str | None, backend: Backend
) -> WhisperRecognizer | TransformersCtcRecognizer:
    # An unusable checkpoint fails before its weights are downloaded.
    metadata = fetch_checkpoint(name, includes_weights=False)
    if metadata.read_json("config.json").get("model_type") == "whisper":
        return WhisperRecognizer(fetch_checkpoint(name), language, backend)
    TransformersCtcRecognizer.validate_metadata(metadata, language)
    return TransformersCtcRecognizer(fetch_checkpoint(name), language, backend)
