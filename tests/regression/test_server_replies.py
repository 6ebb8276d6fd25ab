"""The replies, metrics and quarantine files of `earguard serve`."""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from earguard import Guard, calibrate
from tests.regression.audio import CLEAN_PATH
from tests.regression.plugins import MODULE_PREFIX
from tests.regression.snapshots import assert_matches_snapshot, describe_structure, list_files

pytestmark = pytest.mark.slow

PROJECT_DIRECTORY = Path(__file__).parents[2]
RECOGNIZER = f"{MODULE_PREFIX}:transcribe_as_command"
DETECTOR = f"{MODULE_PREFIX}:DurationDetector"
API_KEY = "regression-test-key"
TIMEOUT_S = 120
TRANSCRIPTIONS_ROUTE = "/v1/audio/transcriptions"


def read_server_url(process):
    log_lines = []
    for line in process.stderr:
        log_lines.append(line)
        url_match = re.search(r"http://127\.0\.0\.1:\d+", line)
        if url_match:
            return url_match[0]
    raise AssertionError(f"the server exited before it listened: {''.join(log_lines)}")


@pytest.fixture(scope="module")
def quarantine_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("quarantine")


@pytest.fixture(scope="module")
def client(excerpt_directory, quarantine_directory, tmp_path_factory):
    """A client of a loopback server that finds the excerpts clean and any longer clip attacked."""
    profile_path = tmp_path_factory.mktemp("profile") / "profile.json"
    guard = Guard(RECOGNIZER, detector=DETECTOR, seed=0)
    calibrate(guard, [excerpt_directory / "first.wav"] * 3, rate=0.25).save(profile_path)
    command = [sys.executable, "-m", "earguard", "serve", "--host", "127.0.0.1", "--port", "0", "--api-key", API_KEY]
    command += ["--asr", RECOGNIZER, "--detector", DETECTOR, "--profile", profile_path, "--seed", "0"]
    command += ["--quarantine", quarantine_directory]
    with subprocess.Popen(command, cwd=PROJECT_DIRECTORY, stderr=subprocess.PIPE, text=True) as process:
        try:
            headers = {"Authorization": f"Bearer {API_KEY}"}
            server_url = read_server_url(process)
            with httpx2.Client(base_url=server_url, headers=headers, timeout=TIMEOUT_S, trust_env=False) as http_client:
                yield http_client
        finally:
            process.kill()


def post_audio(client, route, audio_bytes, **fields):
    return client.post(route, files={"file": ("clip.wav", audio_bytes)}, data=fields)


def assert_reply_matches_snapshot(key, response):
    """Compare the status, the earguard headers and the body. The wording of an error message is not pinned."""
    content_type = response.headers["content-type"]
    body = response.json() if content_type == "application/json" else response.text
    if response.is_error:
        body["error"]["message"] = describe_structure(body["error"]["message"])
    headers = {name: value for name, value in response.headers.items() if name.startswith("x-earguard-")}
    reply = {"status": response.status_code, "content_type": content_type, "headers": headers, "body": body}
    assert_matches_snapshot("server_replies", key, reply)


def test_server_replies_match_snapshots(client, excerpt_directory, quarantine_directory, subtests):
    """All requests are in one test, so that only one pytest worker starts the server."""
    clean_bytes = (excerpt_directory / "first.wav").read_bytes()
    attacked_bytes = CLEAN_PATH.read_bytes()
    responses = {
        "stream": post_audio(client, TRANSCRIPTIONS_ROUTE, clean_bytes, stream="true"),
        "blocked": post_audio(client, TRANSCRIPTIONS_ROUTE, attacked_bytes),
        "check": post_audio(client, "/v1/check", attacked_bytes),
        "bad audio": post_audio(client, TRANSCRIPTIONS_ROUTE, b"not audio"),
        "bad format": post_audio(client, TRANSCRIPTIONS_ROUTE, clean_bytes, response_format="unknown"),
        "bad key": client.get("/v1/models", headers={"Authorization": "Bearer wrong"}),
        "models": client.get("/v1/models"),
        "health": client.get("/healthz"),
    }
    for response_format in ("json", "verbose_json", "text", "srt", "vtt"):
        response = post_audio(client, TRANSCRIPTIONS_ROUTE, clean_bytes, response_format=response_format)
        responses[f"format {response_format}"] = response
    for key, response in responses.items():
        with subtests.test(key):
            assert_reply_matches_snapshot(key, response)

    with subtests.test("word timestamps"):
        fields = {"response_format": "verbose_json", "timestamp_granularities[]": "word"}
        words = post_audio(client, TRANSCRIPTIONS_ROUTE, clean_bytes, **fields).json()["words"]
        assert_matches_snapshot("server_replies", "word timestamps", describe_structure(words))

    with subtests.test("metrics"):
        series_names = re.findall(r"^earguard_\S+", client.get("/metrics").text, re.MULTILINE)
        assert_matches_snapshot("server_replies", "metrics", sorted(series_names))

    with subtests.test("quarantine"):
        digest = hashlib.sha256(attacked_bytes).hexdigest()[:32]
        assert list_files(quarantine_directory) == [f"{digest}.audio", f"{digest}.json"]
        assert (quarantine_directory / f"{digest}.audio").read_bytes() == attacked_bytes
        record = json.loads((quarantine_directory / f"{digest}.json").read_text())
        record["received"] = re.sub(r"\d", "0", record["received"])
        assert_matches_snapshot("server_replies", "quarantine", record)
