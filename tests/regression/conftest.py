"""Fixtures of the regression tests."""

import pytest

from tests.regression.audio import write_excerpts


@pytest.fixture(scope="session")
def excerpt_directory(tmp_path_factory):
    """A directory of short speech clips and their manifests. Tests must not write to it."""
    directory = tmp_path_factory.mktemp("excerpts")
    write_excerpts(directory)
    return directory
