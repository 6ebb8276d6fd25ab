import shutil

from earguard.corpus.discovery import find_clips
from tests.helpers.audio import SAMPLES_DIRECTORY
from tests.helpers.commands import parse_json_lines


class PrintingPurifier:
    """An identity purifier that writes to standard output."""

    def __init__(self):
        print("constructor output")

    def purify(self, clip, rng):
        print("purify output")
        return clip


def test_purify_keeps_plugin_output_out_of_results(run_cli, tmp_path):
    purifier = f"python:{__name__}:PrintingPurifier"
    status, stdout, stderr = run_cli(
        "purify", SAMPLES_DIRECTORY / "clean.wav", "--with", purifier, "--out", tmp_path, "--json"
    )
    assert status == 0
    assert [record["out"] for record in parse_json_lines(stdout)] == [str(tmp_path / "clean.wav")]
    assert stderr == "constructor output\npurify output\n"


def test_purify_resumes_only_same_request(run_cli, tmp_path):
    first_path, second_path = (shutil.copy(SAMPLES_DIRECTORY / "clean.wav", tmp_path / name) for name in "ab")
    output_directory = tmp_path / "out"
    options = ("--with", f"python:{__name__}:PrintingPurifier", "--out", output_directory, "--json")
    run_cli("purify", second_path, *options)
    leftover_path = output_directory / ".earguard" / "staging" / "a.wav"
    leftover_path.parent.mkdir()
    leftover_path.write_text("from a killed run")
    assert [entry.path for entry in find_clips([output_directory])] == [str(output_directory / "b.wav")]

    status, stdout, stderr = run_cli("purify", first_path, second_path, *options)
    assert status == 0
    assert [record["duration"] for record in parse_json_lines(stdout)] == [2.99, 2.99]
    assert stderr.count("purify output") == 1
    assert (output_directory / "a.wav").read_bytes() == (output_directory / "b.wav").read_bytes()
    assert not leftover_path.parent.exists()

    assert "not from this same run" in run_cli("purify", first_path, *options, "--seed", 1)[2]
    shutil.copy(SAMPLES_DIRECTORY / "attacked.wav", first_path)
    assert "not from this same run" in run_cli("purify", first_path, *options)[2]
