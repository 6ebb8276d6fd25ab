import pytest

from earguard.recognizers import DEFAULT_ASR


@pytest.mark.parametrize("command", [["check"], ["calibrate", "--out", "profile.json"]], ids=["check", "calibrate"])
@pytest.mark.parametrize("header", ["path,transcript", "path,pred_text", "wav_filename,transcript"])
def test_asr_option_conflicts_with_transcript_column(run_cli, tmp_path, monkeypatch, command, header):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "manifest.csv").write_text(f"{header}\na.wav,yes\n")
    status, _, stderr = run_cli(*command, "manifest.csv", "--asr", DEFAULT_ASR)
    assert status == 2
    assert f"--asr {DEFAULT_ASR} conflicts with the manifest's `transcript`" in stderr
