"""Config fragments for small benchmark runs, and readers for their output."""

import json
from pathlib import Path

from earguard.bench.run import load_results
from tests.helpers.audio import QUICK_BENCH_DIRECTORY

REPOSITORY_ROOT = Path(__file__).parents[2]
BASE_CONFIG = f"""
data = '{QUICK_BENCH_DIRECTORY}'
rate = 0.25
recognizers.small.asr = "deepspeech:small"
clips.calibrate.read = "dev-read[:4]"
clips.test.read = "test-read[:3]"
"""
CW_SETTINGS = 'with = "cw", targets = "transcripts", snr_db = 15, steps = 150'


def read_tables(output_directory):
    """Return the rows of each table by title. A row maps column names to cells."""
    tables = {}
    for section in load_results(output_directory)["sections"]:
        for table in section["tables"]:
            tables[table["title"]] = [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
    return tables


def read_records(output_directory):
    return [json.loads(line) for line in (output_directory / "records.jsonl").read_text().splitlines()]
