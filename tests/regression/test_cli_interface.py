"""The commands and flags of the command line, and its JSON output."""

import json
import re

import pytest

from tests.regression.audio import CLEAN_PATH, SAMPLE_RATE
from tests.regression.plugins import MODULE_PREFIX
from tests.regression.snapshots import assert_matches_snapshot, describe_structure

COMMANDS = (
    "",
    "check",
    "calibrate",
    "purify",
    "serve",
    "attack",
    "bench",
    "list",
    "train",
    "train deepspeech",
    "train detector",
    "train gan",
    "train verifier",
)
# An entry of the help starts at a two-space indent, and its continuation lines are indented further.
HELP_ENTRY_PATTERN = re.compile(r"^  (\S+)(.*(?:\n {3,}.*)*)", re.MULTILINE)
# The trailing brackets of an entry hold its default, its range, its environment variable and "required".
CONSTRAINTS_PATTERN = re.compile(r"\[([^\[\]]*)\]$")
MODEL_FREE_OPTIONS = ("--asr", f"{MODULE_PREFIX}:transcribe_as_command", "--seed", 0, "--jobs", 1)


def parse_help_section(help_text, heading):
    """Return the constraints of each entry under `heading`, without the descriptions."""
    section = help_text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
    entries = {}
    for name, description in HELP_ENTRY_PATTERN.findall(section):
        constraints = CONSTRAINTS_PATTERN.search(description.strip())
        entries[name] = re.sub(r"\s", "", constraints[1]) if constraints else None
    return entries


def parse_records(stdout):
    return [json.loads(line) for line in stdout.splitlines()]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command or "earguard")
def test_help_lists_commands_and_flags(run_cli, command):
    exit_status, stdout, _ = run_cli(*command.split(), "--help")
    assert exit_status == 0
    interface = {
        "commands": sorted(parse_help_section(stdout, "Commands")),
        "flags": parse_help_section(stdout, "Options"),
    }
    assert_matches_snapshot("cli_interface", f"earguard {command}".strip(), interface)


@pytest.mark.slow
def test_calibrate_profile_and_check_json(run_cli, excerpt_directory, tmp_path):
    profile_path = tmp_path / "profile.json"
    options = [*MODEL_FREE_OPTIONS, "--detector", f"{MODULE_PREFIX}:DurationDetector:sample_rate={SAMPLE_RATE // 2}"]
    manifest_path = excerpt_directory / "dev-read.jsonl"
    exit_status, _, stderr = run_cli("calibrate", manifest_path, *options, "--rate", 0.25, "--out", profile_path)
    assert exit_status == 0, stderr
    assert_matches_snapshot("cli_interface", "json profile", json.loads(profile_path.read_text()))

    # The excerpt is as long as the calibration clips and is clean. The full clip is longer and is attacked.
    paths = [excerpt_directory / "first.wav", CLEAN_PATH]
    exit_status, stdout, _ = run_cli("check", *paths, *options, "--profile", profile_path, "--json")
    records = parse_records(stdout)
    assert exit_status == 1
    assert [record.pop("path") for record in records] == [str(path) for path in paths]
    assert_matches_snapshot("cli_interface", "json check", records)


@pytest.mark.slow
def test_purify_json_with_errors(run_cli, excerpt_directory, tmp_path):
    corrupt_path = tmp_path / "corrupt.wav"
    corrupt_path.write_bytes(b"not audio")
    paths = [excerpt_directory / "first.wav", corrupt_path, tmp_path / "missing.wav"]
    exit_status, stdout, _ = run_cli("purify", *paths, "--with", "noise", "--out", tmp_path / "output", "--json")
    records = parse_records(stdout)
    assert exit_status == 2
    assert [record["error"]["code"] for record in records[1:]] == ["bad_audio", "not_found"]
    assert_matches_snapshot("cli_interface", "json purify", describe_structure(records))
