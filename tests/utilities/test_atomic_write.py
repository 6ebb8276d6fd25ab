import stat

import pytest

from earguard.atomic_write import open_atomic, write_atomic


def test_write_atomic_creates_parent_directories(tmp_path):
    path = tmp_path / "nested" / "output"
    write_atomic(path, b"content")
    assert path.read_bytes() == b"content"


def test_write_atomic_private_mode(tmp_path):
    path = tmp_path / "output"
    write_atomic(path, b"content", private=True)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_open_atomic_preserves_destination_on_exception(tmp_path):
    path = tmp_path / "output"
    path.write_bytes(b"original")

    def write_and_fail():
        with open_atomic(path) as file:
            file.write(b"partial")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_and_fail()
    assert path.read_bytes() == b"original"
    assert list(tmp_path.iterdir()) == [path]
