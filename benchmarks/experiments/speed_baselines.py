"""Unguarded engines: faster-whisper in int8 for Whisper, and the Transformers pipeline for a CTC model.

Both decode English greedily. `python -m benchmarks.experiments.speed_baselines MODEL DIRECTORY [DEVICE]` transcribes
each file in a directory.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from earguard.audio import MAX_SEGMENT_S, MAX_SEGMENT_SAMPLES, Audio
from earguard.audio.windows import read
from earguard.recognizers.loading import load_recognizer

_CONVERTED_DIRECTORY = Path(__file__).parents[2] / "runs" / "ctranslate2"


def load_baseline(name: str, device: str | None) -> Callable[[Audio], str]:
    """Return a function from samples of any length to text."""
    if "whisper" in name:
        recognizer = load_recognizer(f"faster-whisper:{_convert_whisper(name)}", language="en", device=device)
        return lambda audio: recognizer.transcribe([audio])[0].text

    from transformers import pipeline

    stock_pipeline = pipeline("automatic-speech-recognition", name, device=device)

    def transcribe_audio(audio: Audio) -> str:
        options = {"chunk_length_s": MAX_SEGMENT_S} if len(audio) > MAX_SEGMENT_SAMPLES else {}
        return str(stock_pipeline(audio.copy(), **options)["text"])

    return transcribe_audio


def _convert_whisper(name: str) -> Path:
    output_directory = _CONVERTED_DIRECTORY / name
    if not output_directory.exists():
        from ctranslate2.converters import TransformersConverter

        output_directory.parent.mkdir(parents=True, exist_ok=True)
        directory = tempfile.mkdtemp(dir=output_directory.parent)
        converter = TransformersConverter(name, copy_files=["tokenizer.json", "preprocessor_config.json"])
        converter.convert(directory, quantization="int8", force=True)
        Path(directory).rename(output_directory)
    return output_directory


def _transcribe_directory(name: str, directory: str, device: str | None = None) -> None:
    transcribe_audio = load_baseline(name, device)
    for path in Path(directory).iterdir():
        transcribe_audio(read(path))


if __name__ == "__main__":
    _transcribe_directory(*sys.argv[1:])
