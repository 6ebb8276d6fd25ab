"""The stored attack corpus is complete, and readable without its carriers."""

from collections import Counter

import pytest

from benchmarks.data import CORPUS_DIRECTORY
from earguard.bench.attack_corpus import iter_corpus_records

NON_PUBLIC_CONDITIONS = ("accent", "noisy")


@pytest.mark.parametrize("model", ["whisper-base", "wav2vec2-base-960h"])
@pytest.mark.parametrize(("split", "base_count"), [("test", 10), ("dev", 5)])
def test_corpus_covers_all_goals_on_public_carriers(model, split, base_count):
    # The reader raises on any schema version other than 1.
    records = list(iter_corpus_records(CORPUS_DIRECTORY / model / split))
    assert {len(record.carrier_sha256) for record in records} == {64}
    public_attacks = [record.attack for record in records if record.condition not in NON_PUBLIC_CONDITIONS]
    goal_counts = Counter(attack.goal for attack in public_attacks if attack.is_success)
    assert goal_counts >= Counter(sentence=3 * base_count, word=3 * base_count, mute=base_count, untargeted=base_count)


def test_corpus_has_distinct_prefix_per_split():
    assert len({path.read_bytes() for path in CORPUS_DIRECTORY.glob("whisper-base/*/prefix.safetensors")}) == 2


def test_corpus_size_limit():
    assert sum(path.stat().st_size for path in CORPUS_DIRECTORY.rglob("*.safetensors")) <= 30e6
