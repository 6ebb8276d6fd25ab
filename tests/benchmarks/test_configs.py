"""The configs in the repository refer to methods and functions that exist."""

import inspect

import pytest

from benchmarks.data import BENCHMARKS_DIRECTORY, MODELS, create_default_context
from earguard.attacks import ATTACKS
from earguard.bench import DEFAULT_CONFIG_PATH
from earguard.bench.config import BenchmarkConfig
from earguard.bench.custom_tables import bind_table_function
from earguard.detectors.spec import DefenseSpec

CONFIG_PATHS = [DEFAULT_CONFIG_PATH, *sorted(BENCHMARKS_DIRECTORY.glob("*.toml"))]


@pytest.fixture(params=CONFIG_PATHS, ids=lambda path: path.stem)
def config(request):
    return BenchmarkConfig.load(request.param)


def test_config_methods_resolve(config):
    for name, defense in config.defenses.items():
        assert inspect.isclass(DefenseSpec.parse(defense.spec or name).method_class)
    for attack in config.attacks.values():
        assert attack.method in (None, *ATTACKS.list_names())


def test_config_table_arguments_bind(config):
    for table_config in config.custom_tables:
        call = bind_table_function(table_config, create_default_context())
        signature = inspect.signature(call.func)
        arguments = signature.bind(*call.args, **call.keywords).arguments
        for name, value in arguments.items():
            parameter = signature.parameters[name]
            values = value if parameter.kind is parameter.VAR_POSITIONAL else [value]
            assert all(isinstance(item, parameter.annotation) for item in values)
        if "model" in arguments:
            assert arguments["model"] in MODELS
