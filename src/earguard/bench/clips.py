"""Benchmark clips, and the named clip sets of a data directory."""

import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.wav import quantize_pcm16
from earguard.audio.windows import read
from earguard.bench.conditions import add_recorded_noise, add_synthetic_noise, apply_telephone_codec
from earguard.bench.result_cache import compute_digest
from earguard.corpus.discovery import find_clips
from earguard.corpus.entry import Entry
from earguard.errors import EarguardError, UsageError

_SLICE_PATTERN = re.compile(r"(?P<name>.*?)\[(?P<start>-?\d*):(?P<stop>-?\d*)(?::(?P<step>[1-9]\d*))?\]", re.DOTALL)
# The recorded condition from which each derived condition is generated.
_SOURCE_CONDITIONS = {"noisy": "read", "hissing": "read", "phone": "crowd"}


class _AudioProperties(NamedTuple):
    digest: str
    duration_s: float


@dataclass(frozen=True, eq=False)
class Clip:
    """A clip whose audio is loaded on demand. Clips compare and hash by identity."""

    name: str
    condition: str
    entry: Entry
    """The source file and its ground-truth text."""
    read_audio: Callable[[], Audio]
    """Loads the samples on each call. They are quantized to int16, as those of a saved attack are."""
    carrier: Clip | None = None
    """The clean clip, if this one is attacked."""

    @property
    def digest(self) -> str:
        return self._properties.digest

    @property
    def duration_s(self) -> float:
        return self._properties.duration_s

    def create_attacked_clip(self, name: str, read_audio: Callable[[], Audio]) -> Clip:
        """Return a clip that has this one as its carrier."""
        return Clip(name, self.condition, self.entry, read_audio, carrier=self)

    def get_carrier(self) -> Clip:
        """Return the carrier of an attacked clip."""
        assert self.carrier is not None
        return self.carrier

    @cached_property
    def _properties(self) -> _AudioProperties:
        samples = self.read_audio()
        return _AudioProperties(compute_digest(samples.tobytes()), len(samples) / SAMPLE_RATE)


@cache
def load_clip_set(data_directory: Path, name: str) -> list[Clip]:
    """Return the clips of a file, directory or manifest.

    Args:
        data_directory: The directory to which `name` is relative.
        name: A path, optionally with a slice, as in `test-read[:100]`. `NAME.jsonl` takes precedence over `NAME`.
            The sets `SPLIT-noisy`, `SPLIT-hissing` and `SPLIT-phone` are generated if they do not exist.
    """
    slice_match = _SLICE_PATTERN.fullmatch(name)
    if slice_match:
        bounds = [int(bound) if bound else None for bound in slice_match.group("start", "stop", "step")]
        return load_clip_set(data_directory, slice_match["name"])[slice(*bounds)]

    split, _, condition = Path(name).stem.rpartition("-")
    is_derived = condition in _SOURCE_CONDITIONS and not _find_set_path(data_directory, name).exists()
    if is_derived:
        # The order is reversed so that the first clips of a derived set are not the first clips of its source.
        entries = _load_entries(data_directory, f"{split}-{_SOURCE_CONDITIONS[condition]}")[::-1]
    else:
        entries = _load_entries(data_directory, name)

    clips = []
    for entry in entries:
        clip_name = f"{condition}-{Path(entry.path).stem}"
        if is_derived:
            seed = zlib.crc32(clip_name.encode(errors="replace"))
            read_audio = partial(_read_derived_audio, entry.path, data_directory, split, condition, seed)
        else:
            read_audio = partial(_read_quantized_audio, entry.path)
        clips.append(Clip(clip_name, condition, entry, read_audio))
    return clips


def clear_clip_set_cache() -> None:
    """Forget the file lists and audio digests of all clip sets that this process has loaded."""
    load_clip_set.cache_clear()
    _load_entries.cache_clear()


def interleave_clips(clip_sets: Iterable[Sequence[Clip]]) -> list[Clip]:
    """Merge the sets so that every prefix of the result contains them in proportion to their sizes."""
    positioned_clips = []
    for clips in clip_sets:
        positioned_clips += [(index / len(clips), clip) for index, clip in enumerate(clips)]
    positioned_clips.sort(key=lambda pair: pair[0])
    return [clip for _, clip in positioned_clips]


def _find_set_path(data_directory: Path, name: str) -> Path:
    manifest_path = data_directory / f"{name}.jsonl"
    return manifest_path if manifest_path.exists() else data_directory / name


@cache
def _load_entries(data_directory: Path, name: str) -> list[Entry]:
    path = _find_set_path(data_directory, name)
    if not path.exists():
        raise UsageError(f"the clip set {name!r} does not exist in {data_directory}")
    entries = find_clips([path.absolute()])
    for entry in entries:
        if entry.error:
            raise UsageError(f"{entry.path}: {entry.error}")
    return entries


def _read_file(path: str) -> Audio:
    try:
        return read(path)
    except EarguardError as error:
        raise type(error)(f"{path}: {error}") from error


def _read_quantized_audio(path: str) -> Audio:
    return quantize_pcm16(_read_file(path))


def _read_derived_audio(path: str, data_directory: Path, split: str, condition: str, seed: int) -> Audio:
    speech = _read_file(path)
    if condition == "phone":
        return apply_telephone_codec(speech)
    if condition == "hissing":
        return quantize_pcm16(add_synthetic_noise(speech, seed))
    noise_paths = [entry.path for entry in _load_entries(data_directory, f"{split}-noise")]
    impulse_response_paths = [entry.path for entry in _load_entries(data_directory, f"{split}-rooms")]
    return quantize_pcm16(add_recorded_noise(speech, seed, noise_paths, impulse_response_paths))
