"""The cache keys, the attack corpus and the output files of `earguard bench`."""

import json
import shutil

import pytest

from tests.regression.audio import DATA_DIRECTORY
from tests.regression.snapshots import assert_matches_snapshot, describe_structure, describe_tensor_file, list_files

pytestmark = pytest.mark.slow

BENCH_SAMPLE = DATA_DIRECTORY / "bench-cache-format-1"


@pytest.fixture
def cache_directory(tmp_path):
    return shutil.copytree(BENCH_SAMPLE / "cache", tmp_path / "cache")


@pytest.fixture
def run_bench(run_cli, excerpt_directory, cache_directory, tmp_path, monkeypatch):
    """Return a function that runs the sample's config on a copy of its cache and returns the output directory."""
    monkeypatch.setenv("EARGUARD_DATA", str(excerpt_directory))

    def run():
        output_directory = tmp_path / "output"
        arguments = ["--cache", cache_directory, "--out", output_directory, "--jobs", 1]
        exit_status, _, stderr = run_cli("bench", BENCH_SAMPLE / "config.toml", *arguments)
        assert exit_status == 0, stderr
        return output_directory

    return run


def get_modification_times(directory):
    return {name: (directory / name).stat().st_mtime_ns for name in list_files(directory)}


def round_float(text):
    return float(f"{float(text):.5g}")


def read_results(output_directory):
    """Return results.json with rounded floats, and without the package version and the wording of the notes."""
    results = json.loads((output_directory / "results.json").read_text(), parse_float=round_float)
    results["earguard"] = describe_structure(results["earguard"])
    for section in results["sections"]:
        for table in section["tables"]:
            table["note"] = describe_structure(table["note"])
    return results


def read_records(output_directory):
    lines = (output_directory / "records.jsonl").read_text().splitlines()
    return [json.loads(line, parse_float=round_float) for line in lines]


def test_bench_cache_format_1_hits(run_bench, cache_directory):
    modification_times = get_modification_times(cache_directory)
    output_directory = run_bench()
    assert get_modification_times(cache_directory) == modification_times
    assert_matches_snapshot("bench_formats", "files", list_files(output_directory))
    assert_matches_snapshot("bench_formats", "results.json", read_results(output_directory))
    assert_matches_snapshot("bench_formats", "records.jsonl", read_records(output_directory))


def test_bench_recomputes_results_from_cached_transcripts(run_bench, cache_directory):
    shutil.rmtree(cache_directory / "results")
    run_bench()
    for sample_path in (BENCH_SAMPLE / "cache" / "heard").iterdir():
        # An entry holds its transcription time, which would change if it were recomputed.
        expected_entries = describe_tensor_file(sample_path)["record"]["value"]
        entries = describe_tensor_file(cache_directory / "heard" / sample_path.name)["record"]["value"]
        assert {key: entries.get(key) for key in expected_entries} == expected_entries
    for sample_path in (BENCH_SAMPLE / "cache" / "results").iterdir():
        expected_record = describe_tensor_file(sample_path)["record"]
        record = describe_tensor_file(cache_directory / "results" / sample_path.name)["record"]
        assert describe_structure(record) == describe_structure(expected_record)
