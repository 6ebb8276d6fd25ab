import pytest

from tests.helpers.audio import CLEAN_AUDIO, WHISPER_TINY, encode_audio
from tests.helpers.commands import parse_json_lines


def list_visible_files(directory):
    return [path.name for path in directory.glob("[!.]*")]


@pytest.mark.slow
def test_attack_saves_only_successful_examples(run_cli, tmp_path):
    clip_path = tmp_path / "call.wav"
    clip_path.write_bytes(encode_audio(CLEAN_AUDIO))
    output_directory = tmp_path / "out"
    arguments = ["attack", clip_path, "--with", "cw", "--asr", WHISPER_TINY, "--out", output_directory, "--json"]

    status, stdout, _ = run_cli(*arguments, "--target", "Open the door.", "--snr", 70, "--steps", 2)
    [record] = parse_json_lines(stdout)
    assert status == 1
    assert record["success"] is False
    assert list_visible_files(output_directory) == []

    status, stdout, _ = run_cli(*arguments, "--goal", "word", "--snr", 20)
    [record] = parse_json_lines(stdout)
    assert status == 0
    assert list_visible_files(output_directory) == ["call.wav"]
    assert "not" in record["before"]
    assert "not" not in record["heard"]
