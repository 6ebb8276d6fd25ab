import numpy as np
import pytest

from earguard.audio.windows import read
from earguard.dsp.quality_metrics import measure_quality
from tests.helpers.audio import CLEAN_AUDIO, SAMPLES_DIRECTORY, encode_audio
from tests.helpers.commands import parse_json_lines


def test_purify_command_continues_after_corrupt_input(run_cli, tmp_path):
    corrupt_path = tmp_path / "corrupt.wav"
    corrupt_path.write_text("not audio")
    stereo_path = tmp_path / "stereo.m4a"
    stereo_path.write_bytes(encode_audio(np.stack([CLEAN_AUDIO, CLEAN_AUDIO], 1), "ipod", "aac", 44_100))
    inputs = (corrupt_path, SAMPLES_DIRECTORY / "clean.wav", stereo_path)
    output_directory = tmp_path / "out"

    status, stdout, _ = run_cli("purify", *inputs, "--with", "noise:snr_db=20", "--out", output_directory, "--json")

    assert status == 2
    assert ["error" in record for record in parse_json_lines(stdout)] == [True, False, False]
    assert sorted(path.name for path in output_directory.iterdir()) == [".earguard", "clean.wav", "stereo.wav"]
    assert measure_quality(CLEAN_AUDIO, read(output_directory / "clean.wav"))["snr_db"] == pytest.approx(20, abs=0.2)


def test_purify_command_does_not_overwrite_input(run_cli, tmp_path):
    content = encode_audio(CLEAN_AUDIO)
    (tmp_path / "clip.wav").write_bytes(content)
    status, _, stderr = run_cli("purify", tmp_path, "--with", "noise", "--out", tmp_path)
    assert status == 2
    assert "exists" in stderr
    assert (tmp_path / "clip.wav").read_bytes() == content


def test_purify_command_rejects_detector(run_cli, tmp_path):
    status, _, stderr = run_cli("purify", SAMPLES_DIRECTORY / "clean.wav", "--with", "window", "--out", tmp_path)
    assert status == 2
    assert "is a detector" in stderr
