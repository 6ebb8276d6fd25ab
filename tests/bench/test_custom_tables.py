from typing import TYPE_CHECKING

import pytest

from earguard.bench.config import CustomTableConfig
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import build_custom_table

if TYPE_CHECKING:
    from earguard.bench import context as context_module


def describe_context(context: RunContext):
    yield "cache", "jobs", "device"
    yield context.cache.directory, context.worker_config.count, context.device


def take_no_context(context, count):
    yield "first", "second"
    yield context, count


def take_context_first(context: RunContext, name, *counts):
    yield "context", "name", "count"
    yield context, name, *counts


def take_context_in_middle(name, settings: RunContext, count):
    yield from take_context_first(settings, name, count)


def take_context_after_default(name, count, scale=1, context: RunContext = None):
    yield from take_context_first(context, name, count * scale)


def take_context_as_keyword(*arguments, context: RunContext):
    yield from take_context_first(context, *arguments)


def take_context_with_unresolved_annotation(context: context_module.RunContext, name, count):
    yield from take_context_first(context, name, count)


def create_table_config(function):
    return CustomTableConfig(title="Title", python=f"{__name__}:{function.__name__}", arguments=["name", 3])


def test_build_custom_table_without_context(context):
    table = build_custom_table(create_table_config(take_no_context), context)
    assert table.title == "Title"
    assert table.columns == ("first", "second")
    assert table.rows == [["name", 3]]


@pytest.mark.parametrize(
    "function",
    [
        take_context_first,
        take_context_in_middle,
        take_context_after_default,
        take_context_as_keyword,
        take_context_with_unresolved_annotation,
    ],
)
def test_build_custom_table_with_context(function, context):
    assert build_custom_table(create_table_config(function), context).rows == [[context, "name", 3]]
