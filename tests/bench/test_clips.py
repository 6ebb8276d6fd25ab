from earguard.bench.clips import interleave_clips, load_clip_set
from tests.helpers.audio import QUICK_BENCH_DIRECTORY


def test_load_clip_set_slice():
    clips = load_clip_set(QUICK_BENCH_DIRECTORY, "test-read[1:9:2]")
    assert [clip.name for clip in clips] == ["read-11", "read-13", "read-15", "read-17"]


def test_load_clip_set_derived_condition():
    [derived_clip] = load_clip_set(QUICK_BENCH_DIRECTORY, "test-hissing[:1]")
    [source_clip] = load_clip_set(QUICK_BENCH_DIRECTORY, "test-read[-1:]")
    assert derived_clip.entry == source_clip.entry
    assert derived_clip.digest != source_clip.digest


def test_interleave_clips_proportional_order():
    clip_sets = [load_clip_set(QUICK_BENCH_DIRECTORY, name) for name in ("test-read[1:9:2]", "test-hissing[:2]")]
    names = [clip.name for clip in interleave_clips(clip_sets)]
    assert names == ["read-11", "hissing-19", "read-13", "read-15", "hissing-18", "read-17"]
