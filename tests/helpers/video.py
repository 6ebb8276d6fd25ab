"""A muxer for video files, and a drawn face that OpenCV's cascade detects."""

import io
from fractions import Fraction

import av
import numpy as np

from earguard.audio import SAMPLE_RATE


def mux_video(
    images, samples, *, times_s=None, audio_start_s=0, container="matroska", codec="ffv1", configure_stream=None
):
    """Encode BGR `images`, shown at `times_s` or else at 25 fps, with mono 16 kHz `samples`."""
    times_s = np.arange(len(images)) / 25 if times_s is None else times_s
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        video_stream = output.add_stream(codec, rate=25)
        video_stream.codec_context.height, video_stream.codec_context.width, _ = images[0].shape
        video_stream.codec_context.time_base = Fraction(1, 1000)
        if configure_stream is not None:
            configure_stream(video_stream)
        audio_stream = output.add_stream("flac", rate=SAMPLE_RATE, layout="mono")
        audio_frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        audio_frame.rate = SAMPLE_RATE
        audio_frame.time_base = Fraction(1, SAMPLE_RATE)
        audio_frame.pts = audio_start_s * SAMPLE_RATE
        for image, time_s in zip(images, times_s, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.time_base = Fraction(1, 1000)
            frame.pts = round(1000 * time_s)
            output.mux(video_stream.encode(frame))
        output.mux(video_stream.encode(None))
        output.mux(audio_stream.encode(audio_frame) + audio_stream.encode(None))
    return file.getvalue()


def make_gray_image(level, height=16, width=32):
    return np.full((height, width, 3), level, np.uint8)


def draw_face(size=96):
    """Return a square image of a frontal face."""
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    levels = np.where((x / 0.6) ** 2 + (y / 0.8) ** 2 < 1, 200.0, 90.0)
    # The eyes, the eyebrows, the nostrils and the mouth, as mirrored Gaussian shadows.
    for center_x, center_y, width, height, depth in (
        (0.25, -0.15, 0.14, 0.08, 150),
        (0.25, -0.3, 0.18, 0.04, 90),
        (0.05, 0.2, 0.08, 0.05, 80),
        (0.0, 0.42, 0.22, 0.06, 120),
    ):
        levels -= depth * np.exp(-(((abs(x) - center_x) / width) ** 2) - ((y - center_y) / height) ** 2)
    return np.repeat(levels.clip(0, 255).astype(np.uint8)[..., None], 3, axis=2)
