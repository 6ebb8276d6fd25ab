import os
from pathlib import Path

import pytest


def get_directory_or_skip(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def published_weights_directory():
    return get_directory_or_skip("EARGUARD_SYNCNET")


@pytest.fixture(scope="session")
def grid_directory():
    return get_directory_or_skip("EARGUARD_GRID")
