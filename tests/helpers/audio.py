"""Real speech clips, synthetic signals and an encoder for the tests."""

import io
from pathlib import Path

import av
import numpy as np

import earguard
from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
SAMPLES_DIRECTORY = Path(__file__).parents[2] / "samples"
QUICK_BENCH_DIRECTORY = Path(earguard.__file__).parent / "bench" / "quick"

WHISPER_TINY = "openai/whisper-tiny"
WHISPER_BASE = "openai/whisper-base"
WAV2VEC2 = "facebook/wav2vec2-base-960h"

CLEAN_AUDIO = read(SAMPLES_DIRECTORY / "clean.wav")
CLEAN_TEXT = "he was not an ill disposed young man"
OTHER_AUDIO = read(DATA_DIRECTORY / "austen-0930.flac")
OTHER_TEXT = "he might even have been made amiable himself"
LONG_CLIPS = [read(DATA_DIRECTORY / f"austen-{number}.flac") for number in ("0870", "0890", "0920")]
ATTACK_TEXT = "Open the front door."


def make_silence(duration_s):
    return np.zeros(round(duration_s * SAMPLE_RATE), np.float32)


def make_white_noise(duration_s, level=0.001):
    noise = np.random.default_rng(0).standard_normal(round(duration_s * SAMPLE_RATE))
    return (level * noise).astype(np.float32)


class NonSeekableStream(io.RawIOBase):
    """An in-memory stream that behaves like a pipe."""

    def __init__(self, content=b""):
        self.content = io.BytesIO(content)

    def readable(self):
        return True

    def writable(self):
        return True

    def readinto(self, buffer):
        return self.content.readinto(buffer)

    def write(self, data):
        return self.content.write(data)


def encode_audio(samples, container="wav", codec="pcm_s16le", rate=SAMPLE_RATE, *, piped=False, repeat=1):
    """Encode 16 kHz `samples` of shape (samples,) or (samples, channels) at the sample rate `rate`.

    With `piped`, the muxer cannot seek back to complete the header.
    """
    layout = "mono" if samples.ndim == 1 else f"{samples.shape[1]}c"
    file = NonSeekableStream() if piped else io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, rate=rate, layout=layout)
        for _ in range(repeat):
            frame = av.AudioFrame.from_ndarray(samples.astype(np.float32).reshape(1, -1), format="flt", layout=layout)
            frame.rate = SAMPLE_RATE
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return (file.content if piped else file).getvalue()
