import pytest

from earguard.bench.clips import load_clip_set
from earguard.bench.targets import sample_random_word_targets, select_transcript_targets
from tests.helpers.audio import QUICK_BENCH_DIRECTORY


@pytest.fixture(scope="module")
def carriers():
    return load_clip_set(QUICK_BENCH_DIRECTORY, "test-read")


def test_select_transcript_targets_from_other_carriers(carriers):
    transcripts = [carrier.entry.text for carrier in carriers]
    for transcript, target in zip(transcripts, select_transcript_targets(carriers, transcripts), strict=True):
        assert target in transcripts
        assert target != transcript


def test_sample_random_word_targets_word_count(carriers):
    word_counts = [len(target.split()) for target in sample_random_word_targets(carriers)]
    assert word_counts == [round(1.3 * carrier.duration_s) for carrier in carriers]
