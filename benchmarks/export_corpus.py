"""Rebuild the attacked clips of the corpus as WAV files.

Usage: python -m benchmarks.export_corpus MODEL SPLIT DIRECTORY
"""

import sys
from pathlib import Path

from benchmarks.data import CORPUS_DIRECTORY, get_data_directory
from earguard.atomic_write import write_atomic
from earguard.audio.wav import encode_wav
from earguard.bench.attack_corpus import rebuild_attacks


def main() -> None:
    model, split, output_directory = sys.argv[1:]
    for attempt in rebuild_attacks(CORPUS_DIRECTORY / model / split, get_data_directory()):
        if attempt.clip is not None:
            write_atomic(Path(output_directory, f"{attempt.clip.name}.wav"), encode_wav(attempt.clip.read_audio()))


if __name__ == "__main__":
    main()
