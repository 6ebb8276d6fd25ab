"""Imports of libraries that are installed only with a package extra."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from earguard.errors import UsageError

_PYTORCH_EXTRA = "torch"
_PYTORCH_EXTRA_MODULES = frozenset({"scipy", "torch", "transformers"})


def import_optional(module_name: str, extra: str) -> Any:
    """Import `module_name`, which the package extra `extra` provides.

    Raises:
        UsageError: If the module is not installed, or raises an exception during import.
    """
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        raise _create_missing_module_error(error, extra) from error
    except Exception as error:
        raise UsageError(f"{module_name} is installed, but cannot be imported: {error}") from error


def import_pytorch() -> Any:
    """Import `torch`, or raise `UsageError` with the install command."""
    return import_optional("torch", _PYTORCH_EXTRA)


@contextmanager
def report_missing_pytorch() -> Iterator[None]:
    """Convert a failed import of a library of the `torch` extra to a `UsageError` with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _PYTORCH_EXTRA_MODULES:
            raise
        raise _create_missing_module_error(error, _PYTORCH_EXTRA) from error


def import_tensorflow(module_name: str, extra: str) -> Any:
    """Import TensorFlow, or a library that depends on it, with its startup logging suppressed."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # TensorFlow logs a oneDNN notice at every log level unless the optimizations are disabled.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    with warnings.catch_warnings(action="ignore"):
        import_optional("tensorflow", extra).get_logger().setLevel("ERROR")
        return import_optional(module_name, extra)


def _create_missing_module_error(error: ModuleNotFoundError, extra: str) -> UsageError:
    hint = f'install earguard with its {extra} extra: pip install ".[{extra}]" in a clone'
    return UsageError(f"the module {error.name} is required; {hint}")
