import pytest

from earguard.errors import UsageError
from earguard.guard.rng import KeyedRngFactory
from tests.helpers.audio import CLEAN_AUDIO, OTHER_AUDIO


def test_create_rng_depends_on_clip_and_key(tmp_path, monkeypatch):
    monkeypatch.delenv("EARGUARD_KEY")

    def sample_value(installation, clip):
        monkeypatch.setattr("earguard.guard.rng.user_data_path", lambda name: tmp_path / installation)
        return KeyedRngFactory().create_rng(clip).random()

    value = sample_value("first", CLEAN_AUDIO)
    assert sample_value("first", CLEAN_AUDIO) == value
    assert len({value, sample_value("first", OTHER_AUDIO), sample_value("second", CLEAN_AUDIO)}) == 3
    assert (tmp_path / "first" / "key").stat().st_mode & 0o077 == 0


def test_secret_key_too_short(monkeypatch):
    monkeypatch.setenv("EARGUARD_KEY", "short")
    with pytest.raises(UsageError, match="minimum is 16"):
        KeyedRngFactory()
