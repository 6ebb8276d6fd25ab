import numpy as np
import pytest

from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read, stream_mono
from earguard.errors import LimitError
from tests.helpers.audio import CLEAN_AUDIO, OTHER_AUDIO, encode_audio
from tests.helpers.containers import Track, list_segments, mux_tracks

CLEAN_DURATION_S = len(CLEAN_AUDIO) / SAMPLE_RATE


def mux_with_gap(gap_s):
    """Return a lossless file of `CLEAN_AUDIO` with a timestamp gap at 1 s."""
    return mux_tracks(Track(CLEAN_AUDIO, get_delay_s=lambda time_s: gap_s * (time_s >= 1)))


@pytest.mark.parametrize(
    ("container", "codec"), [("matroska", "libopus"), ("ogg", "libopus"), ("mp4", "aac"), ("mpegts", "mp2")]
)
def test_long_gap_splits_segments_at_timestamps(container, codec):
    track = Track(CLEAN_AUDIO, codec, 48_000, get_delay_s=lambda time_s: 10 * (time_s >= 1))
    first, second = list_segments(mux_tracks(track, container=container))
    assert first.duration_s == pytest.approx(1, abs=0.1)
    assert second.start_s + second.duration_s == pytest.approx(10 + CLEAN_DURATION_S, abs=0.1)


def test_short_gap_is_filled_with_zeros():
    [segment] = list_segments(mux_with_gap(0.5))
    assert np.array_equal(segment.samples, np.insert(CLEAN_AUDIO, SAMPLE_RATE, np.zeros(SAMPLE_RATE // 2)))


def test_huge_gap_allocates_no_samples():
    segments = list_segments(mux_with_gap(1e9))
    assert [segment.start_s for segment in segments] == [0, 1e9 + 1]
    assert np.array_equal(np.concatenate([segment.samples for segment in segments]), CLEAN_AUDIO)


def test_late_track_starts_at_its_timestamp():
    segments = list_segments(mux_tracks(Track(CLEAN_AUDIO), Track(OTHER_AUDIO, get_delay_s=lambda time_s: 20)))
    assert [(segment.start_s, segment.channel) for segment in segments] == [(0, 0), (20, 1)]
    assert np.array_equal(segments[1].samples, OTHER_AUDIO)


def test_gap_in_one_track_keeps_tracks_aligned():
    first_track = Track(CLEAN_AUDIO, get_delay_s=lambda time_s: 2 * (time_s >= 1))
    first, second = list_segments(mux_tracks(first_track, Track(OTHER_AUDIO)))
    assert np.array_equal(first.samples, np.insert(CLEAN_AUDIO, SAMPLE_RATE, np.zeros(2 * SAMPLE_RATE)))
    assert np.array_equal(np.trim_zeros(second.samples, "b"), np.trim_zeros(OTHER_AUDIO, "b"))


@pytest.mark.parametrize(
    "get_delay_s",
    [
        pytest.param(lambda time_s: 3600, id="container_start_time"),
        pytest.param(lambda time_s: 0.04 * np.sin(20 * time_s) ** 2, id="jitter"),
        pytest.param(lambda time_s: 100 * time_s, id="gap_after_each_packet"),
    ],
)
def test_timestamps_without_confirmed_gap_change_nothing(get_delay_s):
    [segment] = list_segments(mux_tracks(Track(CLEAN_AUDIO, get_delay_s=get_delay_s)))
    assert segment.start_s == 0
    assert np.array_equal(segment.samples, CLEAN_AUDIO)


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("ogg", "libopus"), ("adts", "aac")])
def test_concatenated_files_have_no_gap(container, codec):
    parts = [encode_audio(CLEAN_AUDIO[8000:16_000], container, codec, rate) for rate in (16_000, 48_000)]
    [segment] = list_segments(b"".join(parts * 10))
    assert segment.duration_s == pytest.approx(11, abs=1)


def test_read_fills_gap_with_zeros():
    assert np.array_equal(read(mux_with_gap(40)), np.insert(CLEAN_AUDIO, SAMPLE_RATE, np.zeros(40 * SAMPLE_RATE)))


def test_read_counts_gap_toward_max_s():
    with pytest.raises(LimitError, match="limit of 30 s"):
        read(mux_with_gap(40), max_s=30)


def test_stream_mono_limits_filled_gap_duration():
    assert sum(len(chunk) for chunk in stream_mono(mux_with_gap(1e9))) == len(CLEAN_AUDIO) + 600 * SAMPLE_RATE
