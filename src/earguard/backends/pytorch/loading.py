"""Loading of Transformers checkpoints, restricted to safetensors weights and without remote code."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers.utils import logging

from earguard.backends.checkpoint import Checkpoint
from earguard.errors import ModelError

_TRAINING_ONLY_WEIGHT = "masked_spec_embed"


@contextmanager
def suppress_library_logs() -> Iterator[None]:
    """Suppress warnings and Transformers' log messages. Download progress bars remain visible on a terminal."""
    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            if not sys.stderr.isatty():
                logging.disable_progress_bar()
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            with warnings.catch_warnings(action="ignore"):
                logging.enable_progress_bar()


def load_component(component_class: Any, checkpoint: Checkpoint, **options: Any) -> Any:
    """Call `from_pretrained` of a Transformers tokenizer, feature extractor or model class, without the network.

    Raises:
        ModelError: The files cannot be loaded.
    """
    with suppress_library_logs():
        try:
            return component_class.from_pretrained(
                checkpoint.directory, trust_remote_code=False, local_files_only=True, **options
            )
        except Exception as error:
            raise checkpoint.create_error(str(error).strip().partition("\n")[0]) from error


@torch.inference_mode(False)
def load_model(model_class: Any, checkpoint: Checkpoint, device: str | torch.device) -> Any:
    """Load a frozen float32 model onto `device`, in evaluation mode.

    Raises:
        ModelError: The checkpoint cannot be loaded, or lacks a weight that inference needs.
    """
    model, loading_info = load_component(
        model_class, checkpoint, use_safetensors=True, dtype=torch.float32, output_loading_info=True
    )
    missing_keys = sorted(key for key in loading_info["missing_keys"] if _TRAINING_ONLY_WEIGHT not in key)
    if missing_keys:
        raise ModelError(f"{checkpoint.name!r} is not a trained recognizer: it lacks weights such as {missing_keys[0]}")
    return model.to(device).eval().requires_grad_(False)
