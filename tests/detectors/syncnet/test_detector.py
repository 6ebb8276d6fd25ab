"""The detector in `Guard` and the CLI, with real decoding and face detection, and a substitute for the network."""

import sys

import numpy as np
import pytest
import torch

from earguard import Guard, Verdict, calibrate
from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import encode_wav
from earguard.detectors.syncnet import detector
from earguard.detectors.syncnet.features import compute_mfcc
from earguard.errors import UsageError
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, NonSeekableStream, make_silence
from tests.helpers.commands import parse_json_lines
from tests.helpers.profiles import make_profile
from tests.helpers.video import draw_face, make_gray_image, mux_video

pytestmark = pytest.mark.slow

SPEC = "syncnet:weights"
FRAME_COUNT = 70
SPEECH = CLEAN_AUDIO[: FRAME_COUNT * 640]
FACE = draw_face()
BLANK = make_gray_image(90, 96, 96)


class LevelNetwork(torch.nn.Module):
    """Embeds the log energy of each audio frame, and the level that `render_video` encodes in each image."""

    def embed_audio(self, mfccs):
        return mfccs[:, 0, ::4]

    def embed_video(self, crops):
        blue, _, red = crops[:, :, 100:124, 100:124].float().mean((2, 3)).unbind(-1)
        return (red - blue) / 2


def render_video(samples):
    """Return a face for each frame, whose red channel exceeds the blue one by twice the log energy of the audio."""
    offsets = np.maximum(0, 2 * compute_mfcc(samples)[::4, 0])
    return [(FACE + offset * np.array([0, 0, 1])).clip(0, 255).astype(np.uint8) for offset in offsets]


def transcribe_clip(samples):
    return CLEAN_TEXT


IMAGES = render_video(SPEECH)
SYNCHRONIZED = mux_video(IMAGES, SPEECH)
REPLACED = mux_video(IMAGES, CLEAN_AUDIO[::-1][: len(SPEECH)].copy())


@pytest.fixture(autouse=True)
def _substitute_network(monkeypatch):
    monkeypatch.setattr(detector, "load_network", lambda weights_directory: LevelNetwork())


def create_guard(spec=SPEC):
    """Return a guard that flags a confidence below two thirds of that of `SYNCHRONIZED`."""
    profile = calibrate(Guard(transcribe_clip, detector=spec), [SYNCHRONIZED], rate=0.5)
    scores = np.linspace(1, 2 / 3, 99) * profile.scores[0]
    return Guard(transcribe_clip, detector=spec, profile=make_profile(scores, key=profile.subject))


@pytest.fixture
def guard():
    return create_guard()


@pytest.mark.parametrize("create_source", [bytes, NonSeekableStream], ids=["bytes", "pipe"])
def test_check_synchronized_video(guard, create_source):
    assert guard.check(create_source(SYNCHRONIZED)).text == CLEAN_TEXT


@pytest.mark.parametrize("content", [REPLACED, mux_video([FACE] * FRAME_COUNT, SPEECH)], ids=["replaced", "still"])
def test_check_unsynchronized_video(guard, content):
    result = guard.check(content)
    assert result.verdict is Verdict.ATTACKED
    assert result.text == ""


@pytest.mark.parametrize(("spec", "expected"), [(SPEC, "clean"), (f"{SPEC},max_offset_frames=3", "attacked")])
def test_check_shifted_audio(spec, expected):
    content = mux_video(IMAGES, np.roll(SPEECH, 8 * 640))
    assert create_guard(spec).check(content).verdict == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param(encode_wav(SPEECH), "no_video", id="audio_file"),
        pytest.param(mux_video(IMAGES[:35], SPEECH), "no_video", id="video_ends_early"),
        pytest.param(mux_video([BLANK] * FRAME_COUNT, SPEECH), "no_face", id="blank_video"),
        pytest.param(mux_video(IMAGES[:35] + [BLANK] * 35, SPEECH), "no_face", id="face_disappears"),
        pytest.param(mux_video(IMAGES[:20], SPEECH[8000:20800]), "unsupported_speech", id="under_one_second"),
    ],
)
def test_check_unscorable_file(guard, content, expected):
    result = guard.check(content)
    assert result.verdict is Verdict.UNVERIFIED
    assert result.reasons == (expected,)
    assert result.text == ""


def test_check_array(guard):
    assert guard.check(SPEECH, sample_rate=SAMPLE_RATE).reasons == ("no_video",)


def test_check_silence(guard):
    assert guard.check(encode_wav(make_silence(1))).verdict is Verdict.NO_SPEECH


def test_check_tolerates_one_window_without_face(guard):
    content = mux_video(IMAGES[:30] + [BLANK] * 5 + IMAGES[35:], SPEECH)
    assert guard.check(content).verdict is Verdict.CLEAN


def test_check_long_gap_within_missing_fraction(guard):
    images = IMAGES * 2
    images[50:80] = [BLANK] * 30
    assert guard.check(mux_video(images, np.tile(SPEECH, 2))).reasons == ("no_face",)


def test_check_segment_uses_its_own_frames(guard):
    # The video starts 4 s before the audio, and has no face until then.
    content = mux_video([BLANK] * 100 + IMAGES, SPEECH, audio_start_s=4)
    assert guard.check(content).verdict is Verdict.CLEAN


def test_calibrate_skips_files_without_video():
    with pytest.raises(UsageError, match="speech that can be scored; got 0"):
        calibrate(Guard(transcribe_clip, detector=SPEC), [encode_wav(SPEECH)], rate=0.5)


def test_cli_calibrate_then_check(run_cli, tmp_path):
    contents = {"benign.mkv": SYNCHRONIZED, "replaced.mkv": REPLACED, "audio.wav": encode_wav(SPEECH)}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    paths = [tmp_path / name for name in contents]
    options = ["--asr", f"python:{__name__}:transcribe_clip", "--detector", f"syncnet:{tmp_path}"]
    run_cli("calibrate", paths[0], *options, "--rate", 0.5, "--out", tmp_path / "profile.json")
    _, stdout, _ = run_cli("check", *paths, *options, "--json")
    assert [record["reasons"] for record in parse_json_lines(stdout)] == [[], ["high_score"], ["no_video"]]
    assert "some speech has no video" in run_cli("check", paths[2], *options)[1]


@pytest.mark.parametrize(
    ("spec", "message"),
    [("syncnet", "pass syncnet:DIRECTORY"), (f"{SPEC},max_offset_frames=16", "from 0 to 15, got 16")],
)
def test_load_invalid_spec(spec, message):
    with pytest.raises(UsageError, match=message):
        Guard(transcribe_clip, detector=spec).load()


def test_load_without_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(UsageError, match="syncnet extra"):
        Guard(transcribe_clip, detector=SPEC).load()
