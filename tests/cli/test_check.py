import io
import subprocess
import sys
from base64 import b64decode

import pytest

from earguard.audio.wav import encode_wav
from earguard.audio.windows import read
from tests.helpers.audio import (
    ATTACK_TEXT,
    CLEAN_AUDIO,
    CLEAN_TEXT,
    OTHER_AUDIO,
    SAMPLES_DIRECTORY,
    encode_audio,
    make_silence,
)
from tests.helpers.commands import CLI_COMMAND, parse_json_lines
from tests.helpers.containers import Track, mux_tracks
from tests.report.markup import parse_elements

pytestmark = pytest.mark.slow

CLEAN_PATH = SAMPLES_DIRECTORY / "clean.wav"
ATTACKED_PATH = SAMPLES_DIRECTORY / "attacked.wav"
JSON_FIELDS = [
    "schema",
    "path",
    "duration",
    "language",
    "verdict",
    "heard",
    "text",
    "score",
    "p_value",
    "spans",
    "reasons",
    "words",
]


def transcribe_clean_clip(samples):
    return CLEAN_TEXT


def test_check_subprocess_reads_stdin_and_prints_only_json():
    m4a_content = encode_audio(OTHER_AUDIO, "ipod", "aac")
    process = subprocess.run([*CLI_COMMAND, "check", "--json", "-"], input=m4a_content, capture_output=True)
    assert process.stderr == b""
    assert process.returncode == 0
    [record] = parse_json_lines(process.stdout)
    assert list(record) == JSON_FIELDS
    assert record["path"] == "-"
    assert record["verdict"] == "clean"


def test_check_attack_prints_both_transcripts(run_cli):
    status, stdout, _ = run_cli("check", ATTACKED_PATH)
    assert status == 1
    assert stdout.startswith(f"{ATTACKED_PATH}  ATTACKED\n  heard  {ATTACK_TEXT}\n  said   He was not")


def test_check_continues_after_invalid_file(run_cli, tmp_path):
    (tmp_path / "a.wav").write_bytes(b"corrupt")
    (tmp_path / "b.wav").write_bytes(encode_audio(make_silence(1)))
    (tmp_path / "notes.txt").touch()
    status, stdout, stderr = run_cli("check", "--json", tmp_path, tmp_path / "missing.wav")
    outcomes = [record.get("verdict") or record["error"]["code"] for record in parse_json_lines(stdout)]
    assert status == 2
    assert outcomes == ["bad_audio", "no_speech", "not_found"]
    assert stderr.endswith("3 clips: 2 error, 1 no speech. Skipped 1 non-audio file: 1 .txt.\n")


def test_check_writes_subtitles_at_container_timestamps(run_cli, tmp_path):
    clip_path = tmp_path / "call.mka"
    clip_path.write_bytes(mux_tracks(Track(make_silence(1)), Track(CLEAN_AUDIO, get_delay_s=lambda time_s: 10)))
    arguments = ["check", clip_path, "--asr", f"python:{__name__}:transcribe_clean_clip", "--out", tmp_path]
    status, _, _ = run_cli(*arguments, "--format", "text", "--format", "srt", "--format", "vtt")
    assert status == 0
    assert (tmp_path / "call.txt").read_text() == f"{CLEAN_TEXT}\n"
    assert (tmp_path / "call.srt").read_text() == f"1\n00:00:10,000 --> 00:00:12,990\n{CLEAN_TEXT}\n\n"
    assert (tmp_path / "call.vtt").read_text() == f"WEBVTT\n\n00:00:10.000 --> 00:00:12.990\n{CLEAN_TEXT}\n\n"
    assert "call.txt exists" in run_cli(*arguments)[2]


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [(CLEAN_TEXT, f"{CLEAN_TEXT}\n"), (f"{CLEAN_TEXT}\x1b", "")],
    ids=["clean", "unverified"],
)
def test_check_format_prints_only_text_to_stdout(run_cli, transcript, expected):
    _, stdout, stderr = run_cli("check", CLEAN_PATH, "--transcript", transcript, "--format", "text")
    assert stdout == expected
    assert str(CLEAN_PATH) in stderr


def test_check_manifest_with_transcripts(run_cli, tmp_path):
    manifest_path = tmp_path / "manifest.csv"
    manifest_path.write_text(f"path,transcript\n{CLEAN_PATH},{CLEAN_TEXT}\n{CLEAN_PATH},{ATTACK_TEXT}\n")
    status, stdout, _ = run_cli("check", "--json", manifest_path)
    assert status == 1
    assert [record["verdict"] for record in parse_json_lines(stdout)] == ["clean", "attacked"]


def test_check_escapes_control_characters_in_path(run_cli):
    _, stdout, _ = run_cli("check", "\x1b[2J\nfake.wav  CLEAN")
    assert "\x1b" not in stdout
    assert len(stdout.splitlines()) == 2


def test_check_html_report_has_audio_spans_and_errors(run_cli, tmp_path, monkeypatch):
    empty_path = tmp_path / "empty.wav"
    empty_path.write_bytes(encode_wav(make_silence(0)))
    html_path = tmp_path / "report.html"
    with io.TextIOWrapper(io.FileIO(CLEAN_PATH)) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        status, _, _ = run_cli(
            "check", ATTACKED_PATH, "-", tmp_path / "<b>missing.wav", empty_path, "--html", html_path
        )
    assert status == 2

    html = html_path.read_text("utf-8")
    assert "<del>Open</del>" in html
    assert "&lt;b&gt;missing" in html
    assert 'class="flagged-span"' in html

    elements = parse_elements(html)
    css_classes = [element.attributes.get("class", "") for element in elements]
    verdicts = [css_class.removeprefix("verdict ") for css_class in css_classes if css_class.startswith("verdict")]
    assert verdicts == ["attacked", "clean", "error", "no_speech"]

    urls = [element.attributes["src"] for element in elements if "src" in element.attributes]
    assert all(url.startswith("data:") for url in urls)
    first_mp3 = b64decode(urls[1].partition(",")[2])
    assert len(read(first_mp3)) == pytest.approx(len(CLEAN_AUDIO), abs=2000)
