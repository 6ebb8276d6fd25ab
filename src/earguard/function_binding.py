"""Calling a user's function with only the arguments that it declares."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Sequence
from typing import Any

from earguard.errors import UsageError
from earguard.object_digest import get_object_name


def list_parameter_names(function: Callable[..., Any]) -> list[str]:
    """Return the names of all parameters except the first, which is passed by position."""
    return list(_get_signature(function).parameters)[1:]


def bind_by_name(function: Callable[..., Any], available_names: Sequence[str]) -> Callable[..., Any]:
    """Return a wrapper that takes one positional argument and all `available_names`, and drops the undeclared ones.

    Raises:
        UsageError: `function` takes no positional argument, or requires an argument that is not available.
    """
    declared_names = [name for name in list_parameter_names(function) if name in available_names]
    try:
        _get_signature(function).bind(None, **dict.fromkeys(declared_names))
    except TypeError as error:
        raise UsageError(
            f"cannot call {get_object_name(function)}: {error}. After its first parameter, it may require only "
            f"{', '.join(available_names)}; bind other arguments with functools.partial"
        ) from error

    def call_function(first_argument: object, **arguments: object) -> Any:
        return function(first_argument, **{name: arguments[name] for name in declared_names})

    return call_function


def _get_signature(function: Callable[..., Any]) -> inspect.Signature:
    # String annotations are never evaluated, so they may use names that exist only for the type checker.
    return inspect.signature(function, annotation_format=Format.STRING)
