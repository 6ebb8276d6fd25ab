import pytest

from earguard.errors import UsageError
from earguard.optional_dependencies import import_optional


def test_import_optional_missing_module():
    with pytest.raises(UsageError, match=r'missing_module.*pip install "\.\[bench\]"'):
        import_optional("missing_module", "bench")


def test_import_optional_failing_module(tmp_path, monkeypatch):
    (tmp_path / "failing_module.py").write_text("raise OSError('missing shared library')\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UsageError, match="cannot be imported: missing shared library"):
        import_optional("failing_module", "bench")
