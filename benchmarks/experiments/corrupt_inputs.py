"""The outcome of `earguard check` on truncated and bit-flipped media files: the table of damaged.toml."""

import json
import tempfile
from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.data import DEFENDER_SEED, MODELS, load_clips
from benchmarks.experiments.measurement import forward_options, run_command
from earguard.audio import SAMPLE_RATE
from earguard.audio.encode import encode_audio
from earguard.bench.context import RunContext
from earguard.bench.custom_tables import TableRows

_CODECS_BY_CONTAINER = {
    "wav": "pcm_s16le",
    "caf": "pcm_f32le",
    "flac": "flac",
    "mp3": "mp3",
    "ogg": "libopus",
    "webm": "libopus",
    "mp4": "aac",
    "adts": "aac",
    "matroska": "alac",
    "au": "pcm_mulaw",
}
_CORRUPTIONS = ("truncation", "header bit flips", "bit flips")
_HEADER_BYTES = 200
_MAX_FLIP_COUNT = 8
_CLIP_SAMPLES = 2 * SAMPLE_RATE
_BIT_RATE = 32_000
_TIMEOUT_PER_FILE_S = 10


def count_outcomes(context: RunContext, file_count: int) -> TableRows:
    """Yield the number of files for each verdict and error code. One process checks all, so its peak is complete."""
    options = ["--asr", MODELS["whisper-tiny"], "--json", "--seed", DEFENDER_SEED, "--jobs", 1]
    options += forward_options(context, "--device")
    with tempfile.TemporaryDirectory() as directory:
        _write_corrupt_files(Path(directory), file_count)
        command = run_command("check", directory, *options, timeout_s=_TIMEOUT_PER_FILE_S * file_count)
    outcome_counts: Counter[str] = Counter()
    for line in command.stdout.splitlines():
        record = json.loads(line)
        outcome_counts[record.get("verdict") or f"error: {record['error']['code']}"] += 1
    yield "Outcome", "Files"
    yield from sorted(outcome_counts.items())
    yield "no result", file_count - outcome_counts.total()
    yield "peak GB", round(command.peak_memory_gb, 2)


def _write_corrupt_files(directory: Path, file_count: int) -> None:
    """Write files that cycle through the clips, the formats and the types of corruption."""
    rng = np.random.default_rng(0)
    clips = cycle(load_clips("test", "read"))
    formats = cycle(_CODECS_BY_CONTAINER.items())
    corruptions = cycle(_CORRUPTIONS)
    for index in range(file_count):
        container, codec = next(formats)
        samples = next(clips).read_audio()[:_CLIP_SAMPLES]
        content = encode_audio([samples], container, codec, bit_rate=_BIT_RATE)
        (directory / f"{index}.{container}").write_bytes(_corrupt_content(content, next(corruptions), rng))


def _corrupt_content(content: bytes, corruption: str, rng: np.random.Generator) -> bytes:
    offset_count = rng.integers(1, _MAX_FLIP_COUNT + 1)
    offset_limit = _HEADER_BYTES if corruption == "header bit flips" else len(content)
    offsets = rng.integers(offset_limit, size=offset_count)
    if corruption == "truncation":
        return content[: offsets[0]]
    corrupt_bytes = np.frombuffer(content, np.uint8).copy()
    bit_indices = rng.integers(8, size=len(offsets))
    corrupt_bytes[offsets] ^= (1 << bit_indices).astype(np.uint8)
    return corrupt_bytes.tobytes()
