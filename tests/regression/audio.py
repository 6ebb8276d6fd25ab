"""Test signals that are bit-identical on every CPU.

The guard seeds its RNG with a hash of the samples, so a difference in the last bit would change every score.
"""

import json
import wave
from pathlib import Path

import numpy as np

from earguard.audio.windows import read

SAMPLE_RATE = 16_000
DATA_DIRECTORY = Path(__file__).parents[1] / "data"
SAMPLES_DIRECTORY = Path(__file__).parents[2] / "samples"
CLEAN_PATH = SAMPLES_DIRECTORY / "clean.wav"
ATTACKED_PATH = SAMPLES_DIRECTORY / "attacked.wav"
OTHER_PATH = DATA_DIRECTORY / "austen-0930.flac"
INT16_SCALE = 32_768
PROJECTION_COUNT = 16
EXCERPT_SAMPLES = 19_200
EXCERPT_OFFSET_SAMPLES = 4_000
# The first words of each recording, as far as an excerpt reaches.
EXCERPT_SOURCES = {
    "first": (CLEAN_PATH, "he was not an ill"),
    "second": (OTHER_PATH, "he might even have been"),
    "third": (DATA_DIRECTORY / "austen-0890.flac", "unless to be rather"),
    "fourth": (DATA_DIRECTORY / "austen-0920.flac", "had he married a"),
}


def make_integer_noise():
    """Return 1 s of uniform noise at about -45 dBFS."""
    samples = np.random.default_rng(0).integers(-300, 300, SAMPLE_RATE)
    return (samples / INT16_SCALE).astype(np.float32)


def make_long_recording():
    """Return a recording of over 30 s that is cheap to check: digital silence, then two separate utterances."""
    leading_silence = np.zeros(30 * SAMPLE_RATE, np.float32)
    pause = np.zeros(SAMPLE_RATE, np.float32)
    return np.concatenate([leading_silence, read(CLEAN_PATH), pause, read(OTHER_PATH)])


def write_excerpts(directory):
    """Write a 1.2 s WAV file for each of `EXCERPT_SOURCES`, and the `dev-read` and `test-read` manifests of them."""
    manifest_lines = []
    for name, (source_path, text) in EXCERPT_SOURCES.items():
        samples = read(source_path)[EXCERPT_OFFSET_SAMPLES : EXCERPT_OFFSET_SAMPLES + EXCERPT_SAMPLES]
        pcm = np.round(samples * INT16_SCALE).astype("<i2")
        with wave.open(str(directory / f"{name}.wav"), "wb") as wav_file:
            wav_file.setnchannels(1)
            wav_file.setsampwidth(pcm.itemsize)
            wav_file.setframerate(SAMPLE_RATE)
            wav_file.writeframes(pcm.tobytes())
        manifest_lines.append(json.dumps({"path": f"{name}.wav", "text": text}) + "\n")
    (directory / "test-read.jsonl").write_text(manifest_lines[0])
    (directory / "dev-read.jsonl").write_text("".join(manifest_lines[1:]))


def compute_projections(waveform):
    """Return fixed random projections of `waveform`. They approximately preserve distances between waveforms."""
    directions = np.random.default_rng(0).standard_normal((PROJECTION_COUNT, len(waveform)))
    projections = directions @ waveform / np.sqrt(len(waveform))
    return [float(f"{projection:.5g}") for projection in projections]


def compute_relative_error(actual, expected):
    """Return the Euclidean distance between two vectors, relative to the norm of `expected`."""
    return np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected)
