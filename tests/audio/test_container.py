import tracemalloc

import numpy as np
import pytest

from earguard.audio import SAMPLE_RATE
from earguard.audio.container import MAX_TRACKS
from earguard.audio.windows import read, stream_mono
from earguard.errors import AudioError, LimitError
from tests.helpers.audio import CLEAN_AUDIO, LONG_CLIPS, OTHER_AUDIO, encode_audio, make_silence
from tests.helpers.containers import Track, list_segments, mux_tracks

FRAGMENTED_MP4_OPTIONS = {"movflags": "frag_keyframe+empty_moov"}


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [("mp4", "aac", FRAGMENTED_MP4_OPTIONS), ("flac", "flac", None), ("adts", "aac", None), ("wv", "wavpack", None)],
    ids=["mp4", "flac", "adts", "wavpack"],
)
def test_decode_truncated_file_keeps_complete_packets(container, codec, options):
    content = mux_tracks(Track(LONG_CLIPS[0], codec), container=container, options=options)
    samples = read(content[: len(content) * 9 // 10])
    assert len(samples) >= 4 * SAMPLE_RATE
    assert np.array_equal(samples[: 4 * SAMPLE_RATE], read(content)[: 4 * SAMPLE_RATE])


@pytest.mark.parametrize(("start_s", "end_s"), [(-1, 0), (1, 1.5)], ids=["first_packet", "inner_packets"])
def test_decode_invalid_packets_keeps_later_audio_and_its_time(start_s, end_s):
    track = Track(CLEAN_AUDIO, "aac", is_corrupt=lambda time_s: start_s <= time_s < end_s)
    last_samples = read(mux_tracks(track, container="mp4"))[2 * SAMPLE_RATE : len(CLEAN_AUDIO)]
    assert np.corrcoef(last_samples, CLEAN_AUDIO[2 * SAMPLE_RATE :])[0, 1] > 0.9


@pytest.mark.parametrize("valid_track_count", [0, 1])
@pytest.mark.parametrize("corrupt_from_s", [-1, 0.5], ids=["all_packets", "most_packets"])
def test_decode_rejects_corrupt_track(valid_track_count, corrupt_from_s):
    corrupt_track = Track(OTHER_AUDIO, "aac", is_corrupt=lambda time_s: time_s > corrupt_from_s)
    content = mux_tracks(*[Track(CLEAN_AUDIO)] * valid_track_count, corrupt_track)
    with pytest.raises(AudioError, match=f"track {valid_track_count} is corrupt"):
        read(content)


def test_decode_rejects_file_truncated_before_first_packet():
    with pytest.raises(AudioError, match="truncated"):
        read(mux_tracks(Track(CLEAN_AUDIO))[:1000])


@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("ogg", "libopus"), ("mp4", "aac")])
def test_decode_accepts_single_sample(container, codec):
    assert len(read(encode_audio(np.zeros(1), container, codec))) < SAMPLE_RATE // 5


def test_decode_rejects_track_without_decoder():
    content = mux_tracks(Track(CLEAN_AUDIO), Track(OTHER_AUDIO, "flac")).replace(b"A_FLAC", b"A_NONE")
    with pytest.raises(AudioError, match="no decoder for the codec of audio track 1"):
        read(content)


def test_decode_accepts_empty_track():
    assert np.array_equal(list_segments(mux_tracks(Track(make_silence(0)), Track(CLEAN_AUDIO)))[0].samples, CLEAN_AUDIO)


def test_decode_limits_track_count():
    with pytest.raises(LimitError, match="17 audio tracks"):
        read(mux_tracks(*[Track(make_silence(0.1))] * (MAX_TRACKS + 1)))


def test_decode_limits_channels_of_all_tracks():
    with pytest.raises(LimitError, match="72 channels"):
        read(mux_tracks(*[Track(np.zeros((1600, 8)))] * 9))


@pytest.mark.slow
def test_decode_noninterleaved_tracks_has_bounded_memory():
    duration_s = 600
    content = mux_tracks(
        *[Track(make_silence(duration_s), "pcm_u8", frame_s=10)] * 2, options={"max_interleave_delta": "1"}
    )
    tracemalloc.start()
    try:
        sample_count = sum(len(chunk) for chunk in stream_mono(content))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sample_count == duration_s * SAMPLE_RATE
    assert peak_bytes < sample_count * np.float32().nbytes
