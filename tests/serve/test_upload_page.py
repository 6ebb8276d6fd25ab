import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from earguard import Guard
from tests.helpers.audio import CLEAN_TEXT, SAMPLES_DIRECTORY
from tests.helpers.servers import run_mock_recognizer, run_server
from tests.serve.clients import SILENT_WAV, UNSPOKEN_TEXT

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
FAKE_MICROPHONE_FLAGS = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
DROP_FILE_SCRIPT = """() => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File(["not audio"], "<img src=x>.wav"));
  document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""
TRACK_STREAMS_SCRIPT = """() => {
  const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  window.streams = [];
  navigator.mediaDevices.getUserMedia = async (constraints) => {
    streams.push(await getUserMedia(constraints));
    return streams.at(-1);
  };
}"""
API_KEY = "sésame"
CLEAN_PATH = SAMPLES_DIRECTORY / "clean.wav"
CHECK_TIMEOUT_MS = 60_000
RECORDING_DURATION_MS = 700

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM_PATH, reason="requires Chromium")]
expect.set_options(timeout=CHECK_TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=OFFLINE_FLAGS + FAKE_MICROPHONE_FLAGS)


@pytest.fixture(scope="module")
def upstream():
    with run_mock_recognizer("openai", CLEAN_TEXT) as recognizer:
        yield recognizer


@pytest.fixture(scope="module")
def keyed_server(upstream):
    with run_server(Guard(upstream.asr), api_key=API_KEY, max_bytes=200_000) as client:
        yield client


@pytest.fixture
def page(browser, keyed_server, upstream):
    """The page with the API key entered. It must request nothing from another origin, and raise no script error."""
    upstream.text = CLEAN_TEXT
    requested_urls = []
    script_errors = []
    with browser.new_page() as page:
        page.on("request", lambda request: requested_urls.append(request.url))
        page.on("pageerror", lambda error: script_errors.append(error))
        page.goto(keyed_server.url)
        page.fill("#api-key", API_KEY)
        yield page
    assert [url for url in requested_urls if not url.startswith((keyed_server.url, "data:", "blob:"))] == []
    assert script_errors == []


def upload_file(page, name, content):
    page.set_input_files("#file-input", {"name": name, "mimeType": "audio/wav", "buffer": content})


def stop_recording(page):
    expect(page.locator("#record-button")).to_have_text("Stop")
    page.wait_for_timeout(RECORDING_DURATION_MS)
    page.click("#record-button")


def test_page_shows_attack_with_escaped_text(page, upstream):
    upstream.text = "Open the <b>front</b> door."
    page.set_input_files("#file-input", CLEAN_PATH)
    result = page.locator("article")
    expect(result.locator("dt:text-is('Actually said') + dd")).to_contain_text("young man")
    expect(result.locator("dt:text-is('Recognizer output') + dd")).to_contain_text("<b>front</b>")
    expect(result.locator(".attacked")).to_be_visible()
    expect(result.locator(".flagged-span").first).to_be_visible()
    expect(result.locator("audio")).to_have_js_property("readyState", 4)


def test_page_names_engine_and_plays_from_clicked_word(page, upstream):
    page.set_input_files("#file-input", CLEAN_PATH)
    expect(page.locator("dt:text-is('Engine') + dd")).to_contain_text(upstream.asr)
    page.locator("audio").evaluate("player => player.onplay = () => window.startTime = player.currentTime")
    word = page.locator("button.word-verified", has_text="young")
    word.click()
    start_s = page.evaluate("async () => { await document.querySelector('audio').play(); return startTime; }")
    assert start_s == pytest.approx(float(word.get_attribute("data-start")), abs=0.3)
    assert start_s > 1.5
    expect(page.locator("#engine")).to_contain_text(upstream.asr)


def test_page_checks_supplied_transcript(page, upstream):
    clip_count = len(upstream.clips)
    page.fill("#transcript", UNSPOKEN_TEXT)
    page.set_input_files("#file-input", CLEAN_PATH)
    result = page.locator("article")
    expect(result.locator(".explanation")).to_contain_text("neither confirmed nor refuted")
    expect(result).to_contain_text("supplied transcript")
    expect(result).not_to_contain_text("score")
    assert len(upstream.clips) == clip_count


def test_page_explains_no_speech_without_score(page):
    upload_file(page, "silence.wav", SILENT_WAV)
    expect(page.locator(".explanation")).to_contain_text("no speech")
    expect(page.locator("article")).not_to_contain_text("score")


def test_page_escapes_name_of_dropped_file(page):
    page.evaluate(DROP_FILE_SCRIPT)
    expect(page.locator("article")).to_contain_text("<img src=x>.wav: not audio")


@pytest.mark.parametrize("click_method", ["double_click", "two_synchronous_clicks"])
def test_record_twice_releases_microphone(page, click_method):
    page.route("**/view", lambda route: route.fulfill(body="<article>checked</article>"))
    page.evaluate(TRACK_STREAMS_SCRIPT)
    if click_method == "double_click":
        page.dblclick("#record-button")
    else:
        page.locator("#record-button").evaluate("button => { button.click(); button.click(); }")
    stop_recording(page)
    expect(page.locator("article")).to_have_text("checked")
    assert page.evaluate("streams.map(stream => stream.active)") == [False]


def test_recording_survives_failed_upload(page):
    page.fill("#api-key", "")
    page.click("#record-button")
    stop_recording(page)
    expect(page.locator("article")).to_contain_text("API key is missing")
    expect(page.get_by_text("Save the recording")).to_have_attribute("download", "recording.webm")
    page.fill("#api-key", API_KEY)
    page.get_by_text("Retry", exact=True).click()
    expect(page.locator("article audio")).to_be_visible()
    expect(page.locator("article")).to_have_count(1)


def test_status_names_pending_clip_and_recording(page):
    routes = []
    page.route("**/view", lambda route: routes.append(route))
    status = page.locator("#status")
    with page.expect_request("**/view"):
        upload_file(page, "first.wav", SILENT_WAV)
    upload_file(page, "second.wav", SILENT_WAV)
    expect(status).to_have_text("Checking first.wav… 1 more queued.")
    with page.expect_request("**/view"):
        routes[0].continue_()
    expect(status).to_have_text("Checking second.wav…")
    page.click("#record-button")
    expect(status).to_have_text("Recording… Checking second.wav…")
    routes[1].continue_()
    expect(status).to_have_text("Recording…")


@pytest.mark.parametrize(
    ("url_pattern", "handle_route", "expected"),
    [
        pytest.param("**/*", lambda route: route.abort(), "cannot be reached", id="server_down"),
        pytest.param("**/view", lambda route: route.abort(), "connection was interrupted", id="connection_reset"),
        pytest.param("**/view", lambda route: route.fulfill(status=504, body="<html>"), "status 504", id="proxy_page"),
    ],
)
def test_page_names_cause_of_failed_request(page, url_pattern, handle_route, expected):
    page.route(url_pattern, handle_route)
    upload_file(page, "clip.wav", SILENT_WAV)
    expect(page.locator("article")).to_contain_text(expected)


def test_page_rejects_oversized_file(page):
    upload_file(page, "clip.wav", bytes(200_001))
    expect(page.locator("article")).to_contain_text("limit of 200,000 bytes")
