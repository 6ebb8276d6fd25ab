import math
import sys

import pytest

from earguard.errors import ModelError, UsageError
from earguard.registry import Registry, import_user_object

REGISTRY = Registry("function", {"sqrt": "math:sqrt", "exp": "math:exp"})


def test_registry_adds_plugins_without_overriding_builtins(tmp_path, monkeypatch):
    distribution_directory = tmp_path / "plugin-1.0.dist-info"
    distribution_directory.mkdir()
    (distribution_directory / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (distribution_directory / "entry_points.txt").write_text("[earguard.functions]\nlog = math:log\nsqrt = math:cos\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert REGISTRY.list_names() == ["exp", "log", "sqrt"]
    assert REGISTRY.load("log") is math.log
    assert REGISTRY.load("sqrt") is math.sqrt


def test_registry_unknown_name():
    with pytest.raises(UsageError, match="no function is named 'tan'; choose from exp, sqrt"):
        REGISTRY.load("tan")


def test_import_user_object_from_working_directory(tmp_path, monkeypatch):
    (tmp_path / "registry_test_module.py").write_text("VALUE = 7\n")
    monkeypatch.chdir(tmp_path)
    original_search_path = list(sys.path)
    assert import_user_object("registry_test_module:VALUE") == 7
    assert sys.path == original_search_path


@pytest.mark.parametrize("target", ["missing_module:value", "math:missing", "not a target"])
def test_import_user_object_invalid_target(target):
    with pytest.raises(ModelError, match="cannot import"):
        import_user_object(target)
