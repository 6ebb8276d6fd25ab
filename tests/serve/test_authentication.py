import openai
import pytest

from tests.helpers.servers import run_server
from tests.serve.clients import SILENT_WAV, request_transcription

API_KEY = "sésame"


@pytest.fixture(scope="module")
def keyed_server(whisper_base_guard):
    with run_server(whisper_base_guard, api_key=API_KEY) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "expected_status"),
    [("/", 200), ("/healthz", 200), ("/readyz", 200), ("/metrics", 401), ("/v1/models", 401)],
)
def test_api_key_missing_on_get(keyed_server, path, expected_status):
    assert keyed_server.get(path).status_code == expected_status


@pytest.mark.parametrize("path", ["/view", "/v1/check"])
def test_api_key_missing_on_upload(keyed_server, path):
    assert keyed_server.post_audio(SILENT_WAV, path).status_code == 401


def test_api_key_incorrect(keyed_server):
    with pytest.raises(openai.AuthenticationError):
        request_transcription(keyed_server, SILENT_WAV)


def test_api_key_with_non_ascii_characters(keyed_server):
    headers = {"Authorization": f"Bearer {API_KEY}".encode()}
    assert keyed_server.post_audio(SILENT_WAV, headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        pytest.param({"Host": "site.invalid"}, id="dns_rebinding"),
        pytest.param({"Origin": "https://site.invalid"}, id="cross_origin"),
        pytest.param({"Origin": "null"}, id="opaque_origin"),
    ],
)
def test_origin_check_rejects_other_sites(server, headers):
    assert server.post_audio(SILENT_WAV, headers=headers).status_code == 403


def test_origin_check_accepts_same_origin(server):
    assert server.post_audio(SILENT_WAV, headers={"Origin": server.url}).status_code == 200
