import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard.corpus.discovery import find_clips
from earguard.corpus.entry import Entry
from tests.helpers.audio import SAMPLES_DIRECTORY

MAX_TRANSCRIPT_CHARACTERS = 1_000_000
PRINTABLE_TEXTS = st.text(st.characters(exclude_categories=("Cs", "Cc")))


def load_manifest(path, content, encoding="utf-8"):
    path.write_bytes(content.encode(encoding))
    return find_clips([path])


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        ("m.jsonl", '{"audio_filepath": "a.wav", "text": "yes, é"}\n\n{"audio_filepath": "b.wav", "text": "no"}\n'),
        ("m.csv", 'path,sentence\na.wav,"yes, é"\nb.wav,no\n'),
        ("M.CSV", "\ufeffMy clips;\r\n\r\nFile Name;TEXT\r\na.wav;yes, é\r\n;\r\n b.wav ;no\r\n"),
        ("m.csv", 'sep=,\npath, text\na.wav, "yes, é"\nb.wav, no'),
        ("m.csv", "Audio;;\r;;\r;Path;Text\r;a.wav;yes, é\r;b.wav;no\r"),
        ("m.csv", 'File\n\n"Path","Text",,\na.wav,"yes, é",,\n"Path","Text",,\nb.wav,no,,\n,,,\n'),
        ("m.JSON", '\ufeff{"Audio_Filepath": "a.wav", "Text": "yes, é"}\r\n \r\n{"PATH": "b.wav", "TEXT": "no"}'),
        ("m.tsv", "\ufeffMy clips, 2\t\r\n\t\r\nPATH\tSentence\r\na.wav\tyes, é\r\n\t\r\nb.wav\tno\r\n"),
        ("m.tsv", "client_id\tpath\tsentence\tup_votes\n1\ta.wav\tyes, é\t2\n2\tb.wav\tno\t0\n"),
        ("m.tsv", 'path\tsentence\n"a.wav"\t"yes, é"\nb.wav\tno\n'),
    ],
    ids=[
        "nemo",
        "csv",
        "csv_bom_title_semicolons",
        "csv_separator_hint",
        "csv_title_is_column_name",
        "csv_repeated_header",
        "json_bom_mixed_case",
        "tsv_bom_title",
        "common_voice",
        "tsv_quoted_cells",
    ],
)
def test_manifest_formats(tmp_path, filename, content):
    expected = [Entry(str(tmp_path / "a.wav"), text="yes, é"), Entry(str(tmp_path / "b.wav"), text="no")]
    assert load_manifest(tmp_path / filename, content) == expected


def test_manifest_common_voice_clip_directory_and_unbalanced_quote(tmp_path):
    clip_path = tmp_path / "clips" / "a.mp3"
    clip_path.parent.mkdir()
    clip_path.touch()
    entries = load_manifest(tmp_path / "dev.tsv", 'path\tsentence\na.mp3\t"Wait, he said\nb.mp3\tGo\n')
    assert entries[0].path == str(clip_path)
    assert [entry.text for entry in entries] == ['"Wait, he said', "Go"]


@pytest.mark.parametrize(
    ("content", "expected_text", "expected_transcript"),
    [
        pytest.param("wav_filename,wav_filesize,transcript\na.wav,44,yes\n", "yes", None, id="mozilla_deepspeech"),
        pytest.param("wav_filename,transcript,pred_text\na.wav,yes,no\n", "yes", "no", id="with_pred_text"),
        pytest.param("wav_filename,text,transcript\na.wav,yes,no\n", "yes", "no", id="with_text"),
        pytest.param("path,transcript\na.wav,no\n", None, "no", id="other_path_column"),
    ],
)
def test_manifest_transcript_column_meaning(tmp_path, content, expected_text, expected_transcript):
    [entry] = load_manifest(tmp_path / "m.csv", content)
    assert entry.text == expected_text
    assert entry.transcript == expected_transcript


@given(transcripts=st.lists(PRINTABLE_TEXTS, min_size=1, max_size=4), delimiter=st.sampled_from(",;"))
def test_manifest_transcript_round_trip(tmp_path_factory, transcripts, delimiter):
    directory = tmp_path_factory.mktemp("manifest")
    rows = [{"path": "a.wav", "transcript": transcript} for transcript in transcripts]
    table = io.StringIO()
    writer = csv.DictWriter(table, ["path", "transcript"], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    json_lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    expected = [transcript.strip() for transcript in transcripts]
    assert [entry.transcript for entry in load_manifest(directory / "m.csv", table.getvalue())] == expected
    assert [entry.transcript for entry in load_manifest(directory / "m.jsonl", json_lines)] == expected


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        pytest.param("m.csv", "name,text\na.wav,hi\n", "no column", id="no_path_column"),
        pytest.param("m.csv", "path,text\na.wav,yes, please\n", "line 2: the row has more cells", id="extra_cell"),
        pytest.param("m.csv", 'path,text\na.wav,"open\nb.wav,hi\n', "quotation mark", id="unbalanced_quote"),
        pytest.param("m.csv", "path\n", "no clips", id="no_rows"),
        pytest.param("m.tsv", 'path\ttext\ttranscript\na.wav\t"yes\n', "line break", id="multiline_cell"),
        pytest.param("m.csv", "path,Text,text\na.wav,yes,no\n", "two columns", id="duplicate_column"),
        pytest.param("m.jsonl", '{"path": 3}', "has type int, not text", id="non_string_field"),
        pytest.param("m.jsonl", '{"text": "hi"}', "no path", id="missing_path"),
        pytest.param("m.jsonl", '{"path": "a.wav", "offset": 2.5}', "offset is 2.5", id="nonzero_offset"),
    ],
)
def test_manifest_invalid_content(tmp_path, filename, content, message):
    [entry] = load_manifest(tmp_path / filename, content)
    assert message in str(entry.error)


def test_manifest_invalid_encoding(tmp_path):
    [entry] = load_manifest(tmp_path / "m.csv", "path\né.wav\n", encoding="utf-16")
    assert "UTF-8" in str(entry.error)


def test_manifest_invalid_row_keeps_its_index(tmp_path):
    entries = load_manifest(tmp_path / "m.jsonl", '{"path": "a.wav"}\n{oops\n{"path": "b.wav"}\n')
    assert [entry.error is None for entry in entries] == [True, False, True]


def test_manifest_cannot_select_stdin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text("path\n-\n")
    assert find_clips(["m.csv"]) == [Entry(str(tmp_path / "-"))]


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        pytest.param("m.csv", "file_name,transcription\naudios/a.wav,yes\n", id="audiofolder"),
        pytest.param("m.csv", "speech_file_name,transcription\naudios/a.wav,yes\n", id="audiofolder_named_column"),
        pytest.param("m.tsv", "audio_file\ttranscription\na.wav\tyes\n", id="common_voice_spontaneous"),
        pytest.param("m.json", '{"audio_filename": "audios/a.wav", "normalized_text": "yes"}', id="nemo_normalized"),
        pytest.param("m.json", '{"audio_filepath": "audios/a.wav", "text_filepath": "a.txt"}', id="nemo_text_file"),
    ],
)
def test_manifest_column_aliases(tmp_path, filename, content):
    clip_path = tmp_path / "audios" / "a.wav"
    clip_path.parent.mkdir()
    clip_path.touch()
    (tmp_path / "a.txt").write_text("yes\n")
    assert load_manifest(tmp_path / filename, content) == [Entry(str(clip_path), text="yes")]


@pytest.mark.parametrize(("duration_s", "is_rejected"), [(1, True), (2.5, False), (60, False)])
def test_manifest_duration_shorter_than_file(tmp_path, duration_s, is_rejected):
    row = {"audio_filepath": str(SAMPLES_DIRECTORY / "clean.wav"), "duration": duration_s}
    [entry] = load_manifest(tmp_path / "m.json", json.dumps(row))
    assert (entry.error is not None) is is_rejected


@pytest.mark.parametrize(("filename", "delimiter"), [("m.csv", ","), ("m.tsv", "\t")])
def test_manifest_cell_at_transcript_limit(tmp_path, filename, delimiter):
    transcript = "a" * MAX_TRANSCRIPT_CHARACTERS
    [entry] = load_manifest(tmp_path / filename, f'path{delimiter}transcript\na.wav{delimiter}"{transcript}"\n')
    assert entry.transcript == transcript
