import pytest

from earguard.bench.context import RunContext
from earguard.bench.result_cache import ResultCache
from earguard.jobs.pools import WorkerConfig


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def cache_directory(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def context(cache_directory):
    return RunContext(ResultCache(cache_directory), WorkerConfig(1), None, lambda *_: None)


@pytest.fixture
def run_bench(run_cli, tmp_path, output_directory, cache_directory):
    """Return a function that runs a config, given as a path or as TOML text, like `run_cli`."""

    def run_config(config, *options):
        if isinstance(config, str):
            config_path = tmp_path / "config.toml"
            config_path.write_text(config)
        else:
            config_path = config
        return run_cli(
            "bench", config_path, "--out", output_directory, "--cache", cache_directory, "--jobs", 1, *options
        )

    return run_config
