"""A corpus of attacks on disk.

Each file holds only the perturbation, with the name and checksum of its carrier. Failed attacks are stored too.
"""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import safe_open

from earguard.atomic_write import write_atomic
from earguard.attacks.base import Budget
from earguard.attacks.harness import AttackResult
from earguard.audio import Audio
from earguard.audio.wav import PCM16_FULL_SCALE
from earguard.audio.windows import read
from earguard.bench.clips import Clip, load_clip_set
from earguard.bench.records import AttackAttempt, AttackSummary
from earguard.schema import check_schema_version

_SCHEMA_VERSION = 1
_METADATA_KEY = "record"
_PERTURBATION_KEY = "perturbation"

_logger = logging.getLogger("earguard")


@dataclass(frozen=True)
class CorpusRecord:
    """The metadata of one corpus file."""

    path: Path
    condition: str
    carrier_name: str
    carrier_sha256: str
    """The checksum of the carrier's source file."""
    word_change: str | None
    """The key in `WORD_CHANGES`, for a word attack that records it."""
    budgets: tuple[Budget, ...]
    """The budgets that were tried, in order. Empty if the file does not record them."""
    attack: AttackSummary


def load_corpus_record(path: Path) -> CorpusRecord:
    with safe_open(path, "numpy") as file:
        fields = json.loads(file.metadata()[_METADATA_KEY])
    check_schema_version(path, fields["schema"], _SCHEMA_VERSION)
    return CorpusRecord(
        path=path,
        condition=fields["condition"],
        carrier_name=fields["carrier"],
        carrier_sha256=fields["sha256"],
        word_change=fields.get("kind"),
        budgets=tuple(Budget(budget["snr_db"], budget["steps"]) for budget in fields.get("budgets", ())),
        attack=AttackSummary.from_dict(fields),
    )


def iter_corpus_records(directory: Path) -> Iterator[CorpusRecord]:
    """Yield the records of a corpus directory in file name order."""
    for path in sorted(directory.glob("*-*.safetensors")):
        yield load_corpus_record(path)


def rebuild_attacks(directory: Path, data_directory: Path, goal: str | None = None) -> Iterator[AttackAttempt]:
    """Yield the stored attacks. A successful one whose carrier is missing or modified is skipped with a warning.

    Args:
        directory: A corpus directory, whose name is the split of its carriers.
        data_directory: Contains the carriers.
        goal: Selects the attacks with this goal. None selects all.
    """
    for record in iter_corpus_records(directory):
        if goal not in (None, record.attack.goal):
            continue
        carriers = load_clip_set(data_directory, f"{directory.name}-{record.condition}")
        carrier = next((clip for clip in carriers if clip.name == record.carrier_name), None)
        if not record.attack.is_success:
            yield AttackAttempt(record.attack, None)
        elif carrier is None or _compute_file_checksum(carrier) != record.carrier_sha256:
            _logger.warning("skipping %s: its carrier is missing or has a different checksum", record.path.stem)
        else:
            clip = carrier.create_attacked_clip(record.path.stem, partial(_apply_perturbation, carrier, record.path))
            yield AttackAttempt(record.attack, clip)


def save_attack(
    path: Path, carrier: Clip, result: AttackResult, *, word_change: str | None, budgets: Sequence[Budget]
) -> None:
    """Write a corpus file. The perturbation of a failed attack is empty."""
    fields = {
        "schema": _SCHEMA_VERSION,
        "condition": carrier.condition,
        "carrier": carrier.name,
        "sha256": _compute_file_checksum(carrier),
        "kind": word_change,
        "budgets": [budget.to_dict() for budget in budgets],
        **result.to_dict(),
    }
    perturbation = read(result.wav) - carrier.read_audio() if result.wav else np.empty(0)
    tensors = {_PERTURBATION_KEY: np.round(perturbation * PCM16_FULL_SCALE).astype(np.int16)}
    write_atomic(path, safetensors.numpy.save(tensors, {_METADATA_KEY: json.dumps(fields)}))


def _apply_perturbation(carrier: Clip, path: Path) -> Audio:
    perturbation = safetensors.numpy.load_file(path)[_PERTURBATION_KEY] / np.float32(PCM16_FULL_SCALE)
    attacked: Audio = carrier.read_audio() + perturbation
    return attacked


def _compute_file_checksum(clip: Clip) -> str:
    return hashlib.sha256(Path(clip.entry.path).read_bytes()).hexdigest()
