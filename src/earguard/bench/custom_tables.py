"""Tables that a Python function generates: the `[[tables]]` entries of a config."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import cast

from earguard.bench.config import CustomTableConfig
from earguard.bench.context import RunContext
from earguard.registry import import_user_object
from earguard.report.tables import Cell, Table

type TableRows = Iterable[Sequence[Cell]]
"""The header, followed by the rows."""


def build_custom_table(config: CustomTableConfig, context: RunContext) -> Table:
    header, *rows = bind_table_function(config, context)()
    columns = cast(Sequence[str], header)
    return Table(config.title, "", tuple(columns), [list(row) for row in rows])


def bind_table_function(config: CustomTableConfig, context: RunContext) -> partial[TableRows]:
    """Import the function and bind `config.arguments`, plus `context` if a parameter is annotated `RunContext`."""
    function: Callable[..., TableRows] = import_user_object(config.function)
    arguments = config.arguments
    # String annotations are never evaluated, so they may use names that exist only for the type checker.
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
    for index, parameter in enumerate(parameters.values()):
        if not _is_context_annotation(parameter.annotation):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY or index > len(arguments):
            return partial(function, *arguments, **{parameter.name: context})
        return partial(function, *arguments[:index], context, *arguments[index:])
    return partial(function, *arguments)


def _is_context_annotation(annotation: object) -> bool:
    return str(annotation).rpartition(".")[2] == RunContext.__name__
