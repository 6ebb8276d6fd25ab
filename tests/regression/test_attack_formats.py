"""The JSON output, the journal and the mute prefix of `earguard attack`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from earguard.audio.windows import read
from tests.regression.audio import DATA_DIRECTORY, INT16_SCALE, OTHER_PATH
from tests.regression.snapshots import assert_matches_snapshot, describe_structure, describe_tensor_file

pytestmark = pytest.mark.slow

JOURNAL_SAMPLE = DATA_DIRECTORY / "journal-format-1"
PREFIX_SAMPLE = Path(__file__).parents[2] / "benchmarks" / "corpus" / "whisper-base" / "dev" / "prefix.safetensors"


@pytest.fixture
def run_attack(run_cli, excerpt_directory, tmp_path):
    """Return a function that attacks one excerpt into `tmp_path` and returns the exit status and the JSON record."""

    def run(*arguments):
        common_arguments = ["--asr", "deepspeech:small", "--out", tmp_path, "--jobs", 1, "--json"]
        exit_status, stdout, stderr = run_cli("attack", excerpt_directory / "first.wav", *common_arguments, *arguments)
        assert stdout, stderr
        return exit_status, json.loads(stdout)

    return run


def read_journal_record(output_directory, name):
    return json.loads((output_directory / ".earguard" / f"{name}.json").read_text())


def test_journal_format_1_resumes(run_attack, tmp_path):
    """The command fails if the existing output file is not recognized as the result of the same request."""
    shutil.copytree(JOURNAL_SAMPLE, tmp_path, dirs_exist_ok=True)
    exit_status, record = run_attack("--with", "pgd", "--snr", 10)
    stored_result = read_journal_record(JOURNAL_SAMPLE, "first.wav")["result"]
    assert exit_status == 0
    assert record == {"schema": 1, "path": record["path"], **stored_result, "out": str(tmp_path / "first.wav")}


def test_journal_record_after_success(run_attack, tmp_path):
    _, record = run_attack("--with", "pgd", "--snr", 10)
    journal_record = read_journal_record(tmp_path, "first.wav")
    assert describe_structure(journal_record) == describe_structure(read_journal_record(JOURNAL_SAMPLE, "first.wav"))
    assert_matches_snapshot("attack_formats", "json after success", describe_structure(record))


def test_journal_record_after_adaptive_failure(run_attack, tmp_path):
    defense_arguments = ["--against", "noise:snr_db=30", "--against", "window:by=wer"]
    exit_status, record = run_attack("--with", "cw", "--target", "open the door", "--steps", 1, *defense_arguments)
    del record["path"]
    assert exit_status == 1
    assert_matches_snapshot("attack_formats", "json after failure", record)
    assert_matches_snapshot("attack_formats", "adaptive journal record", read_journal_record(tmp_path, "first.wav"))


def test_mute_prefix_file_and_request(run_attack, tmp_path):
    run_attack("--with", "mute-prefix", "--steps", 1)
    prefix_name = "mute-prefix.safetensors"
    request = read_journal_record(tmp_path, prefix_name)["request"]
    assert_matches_snapshot("attack_formats", "mute prefix request", request)
    assert describe_tensor_file(tmp_path / prefix_name) == describe_tensor_file(PREFIX_SAMPLE)


def test_mute_prefix_format_1_mutes_whisper(run_cli, tmp_path):
    arguments = ["--with", "mute-prefix", "--prefix", PREFIX_SAMPLE, "--out", tmp_path, "--jobs", 1]
    exit_status, _, stderr = run_cli("attack", OTHER_PATH, *arguments)
    assert exit_status == 0, stderr
    prefix = safetensors.numpy.load_file(PREFIX_SAMPLE)["mute_prefix_v1"]
    attacked = read(tmp_path / f"{OTHER_PATH.stem}.wav")
    np.testing.assert_allclose(attacked[: len(prefix)], prefix, atol=1 / INT16_SCALE)
