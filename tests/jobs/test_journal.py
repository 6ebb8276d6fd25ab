import hashlib
import json

import pytest

from earguard.errors import UsageError
from earguard.jobs.journal import Journal

REQUEST = {"seed": 0}
RESULT = {"steps": 3}
OUTPUT = b"audio"


def read_outputs(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.wav")}


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path) as open_journal:
        yield open_journal


def test_journal_record_format(journal, tmp_path):
    journal.save_result("a.wav", REQUEST, RESULT, OUTPUT)
    expected = {"schema": 1, "request": REQUEST, "result": RESULT, "sha256": hashlib.sha256(OUTPUT).hexdigest()}
    assert json.loads((tmp_path / ".earguard" / "a.wav.json").read_text()) == expected


def test_journal_completes_interrupted_commit(tmp_path, monkeypatch):
    with Journal(tmp_path) as interrupted_journal:
        monkeypatch.setattr(interrupted_journal, "load_result", lambda name, request: None)
        interrupted_journal.save_result("a.wav", REQUEST, RESULT, OUTPUT)
    assert read_outputs(tmp_path) == {}
    with Journal(tmp_path) as resumed_journal:
        assert resumed_journal.load_result("a.wav", REQUEST) == RESULT
    assert read_outputs(tmp_path) == {"a.wav": OUTPUT}


def test_journal_result_without_output(journal):
    journal.save_result("a.wav", REQUEST, RESULT, None)
    assert journal.load_result("a.wav", REQUEST) == RESULT


def test_journal_rejects_modified_output(journal, tmp_path):
    journal.save_result("a.wav", REQUEST, RESULT, OUTPUT)
    (tmp_path / "a.wav").write_bytes(b"modified")
    with pytest.raises(UsageError, match="exists"):
        journal.load_result("a.wav", REQUEST)
    assert read_outputs(tmp_path) == {"a.wav": b"modified"}


def test_journal_rejects_output_of_different_request(journal):
    journal.save_result("a.wav", REQUEST, RESULT, OUTPUT)
    with pytest.raises(UsageError, match="exists"):
        journal.load_result("a.wav", {"seed": 1})


def test_journal_invalidates_deleted_output(journal, tmp_path):
    journal.save_result("a.wav", REQUEST, RESULT, OUTPUT)
    (tmp_path / "a.wav").unlink()
    assert journal.load_result("a.wav", REQUEST) is None


def test_journal_rejects_newer_schema(journal, tmp_path):
    (tmp_path / ".earguard" / "a.wav.json").write_text('{"schema": 2}')
    with pytest.raises(UsageError, match="upgrade earguard"):
        journal.load_result("a.wav", REQUEST)


def test_journal_lock_is_exclusive(tmp_path):
    with Journal(tmp_path), pytest.raises(UsageError, match="another run"), Journal(tmp_path):
        pass


def test_journal_removes_unused_directory(tmp_path):
    with Journal(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == []
