import subprocess
import sys

import pytest

from earguard.errors import UsageError
from earguard.text.languages import get_language_name, list_language_codes, normalize_language_code, parse_language


@pytest.mark.parametrize(
    ("language", "expected"),
    [("en", "en"), ("EN-gb", "en"), ("pt_BR", "pt"), ("German", "de"), ("nb-NO", "no"), ("jv", "jw"), ("iw", "he")],
)
def test_normalize_language_code(language, expected):
    assert normalize_language_code(language) == expected


@pytest.mark.parametrize("language", ["klingon", ""])
def test_normalize_language_code_unsupported(language):
    with pytest.raises(UsageError, match=repr(language)):
        normalize_language_code(language)


@pytest.mark.parametrize(("code", "expected"), [("de", "german"), ("xx", "xx"), ("", "")])
def test_get_language_name(code, expected):
    assert get_language_name(code) == expected


@pytest.mark.parametrize(("language", "expected"), [(None, None), ("", None), ("Auto", None), ("de-AT", "de")])
def test_parse_language(language, expected):
    assert parse_language(language) == expected


def test_list_language_codes_is_sorted():
    codes = list_language_codes()
    assert "en" in codes
    assert codes == sorted(codes)


@pytest.mark.slow
def test_languages_import_is_lazy():
    script = "import sys, earguard.text.languages; print('transformers' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
