import io
from fractions import Fraction

import av
import numpy as np
import pytest

from earguard.audio import video
from earguard.audio.video import open_video
from earguard.audio.wav import encode_wav
from earguard.audio.windows import read
from earguard.errors import LimitError
from tests.helpers.audio import NonSeekableStream, make_white_noise
from tests.helpers.video import make_gray_image, mux_video

SAMPLES = make_white_noise(1, level=0.1)
LEVEL_STEP = 10
IMAGES = [make_gray_image(LEVEL_STEP * index) for index in range(20)]


def read_images(source, frame_indices):
    with open_video(source) as (_, reader):
        return [reader.read_image(frame_index) for frame_index in frame_indices]


def read_source_indices(source, frame_indices):
    """Return the index in `IMAGES` of each image that is read."""
    images = read_images(source, frame_indices)
    return [None if image is None else round(image.mean() / LEVEL_STEP) for image in images]


@pytest.mark.parametrize(("frame_rate", "expected"), [(25, [0, 1, 2, 3]), (50, [0, 2, 4, 6]), (10, [0, 0, 1, 1])])
def test_read_image_resamples_frame_rate(frame_rate, expected):
    content = mux_video(IMAGES, SAMPLES, times_s=np.arange(len(IMAGES)) / frame_rate)
    assert read_source_indices(content, range(4)) == expected


def test_read_image_outside_frames_is_none():
    content = mux_video(IMAGES[:2], SAMPLES, times_s=[0.4, 0.8])
    assert read_source_indices(content, [0, 10, 15, 20, 25]) == [None, 0, None, 1, None]


def test_read_image_earlier_index_restarts():
    assert read_source_indices(mux_video(IMAGES, SAMPLES), [15, 100, 3]) == [15, None, 3]


def test_read_image_relative_to_container_start():
    content = mux_video(IMAGES, SAMPLES, times_s=5 + np.arange(len(IMAGES)) / 25, audio_start_s=5)
    assert read_source_indices(content, [0, 7]) == [0, 7]


def test_read_image_channel_order_is_bgr():
    blue_image = make_gray_image(0)
    blue_image[..., 0] = 255
    [image] = read_images(mux_video([blue_image], SAMPLES), [0])
    assert image[0, 0] == pytest.approx([255, 0, 0], abs=8)


def test_read_image_applies_rotation():
    stored_image = make_gray_image(0)
    stored_image[:, :16] = 255
    content = mux_video(
        [stored_image],
        SAMPLES,
        container="mp4",
        codec="mpeg4",
        configure_stream=lambda stream: stream.set_display_rotation(90),
    )
    [image] = read_images(content, [0])
    # A counterclockwise rotation moves the left half to the bottom.
    assert (image[:, 0, 0] > 128).tolist() == [False] * 16 + [True] * 16


def test_read_image_applies_sample_aspect_ratio():
    def set_aspect_ratio(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    content = mux_video(IMAGES, SAMPLES, container="mp4", codec="mpeg4", configure_stream=set_aspect_ratio)
    assert read_images(content, [0])[0].shape == (16, 64, 3)


def test_read_image_scales_down_large_frame():
    [image] = read_images(mux_video([make_gray_image(0, 32, 2560)], SAMPLES), [0])
    assert image.shape == (16, 1280, 3)


def test_read_image_over_pixel_limit(monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAME_PIXELS", 500)
    with pytest.raises(LimitError, match="32x16 pixels; the limit is 500"):
        read_images(mux_video(IMAGES, SAMPLES), [0])


def test_read_image_truncated_file():
    noise_images = list(np.random.default_rng(0).integers(256, size=(25, 64, 64, 3), dtype=np.uint8))
    content = mux_video(noise_images, SAMPLES)
    images = read_images(content[: len(content) // 2], [0, 24])
    assert [image is None for image in images] == [False, True]


def test_read_image_ignores_cover_art():
    def mark_cover_art(stream):
        stream.codec_context.pix_fmt = "rgb24"
        stream.disposition = av.stream.Disposition.attached_pic

    content = mux_video(IMAGES[:1], SAMPLES, container="flac", codec="png", configure_stream=mark_cover_art)
    with av.open(io.BytesIO(content)) as container:
        assert len(container.streams.video) == 1
    assert read_images(content, [0]) == [None]


@pytest.mark.parametrize("source", [SAMPLES, encode_wav(SAMPLES)], ids=["array", "wav"])
def test_read_image_without_video_stream(source):
    assert read_images(source, [0]) == [None]


def test_open_video_shares_pipe_with_audio():
    with open_video(NonSeekableStream(mux_video(IMAGES, SAMPLES))) as (source, reader):
        reader.read_image(0)
        assert read(source) == pytest.approx(SAMPLES, abs=1e-4)
        assert reader.read_image(19) is not None
