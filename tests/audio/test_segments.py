import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard.audio import MIN_SAMPLES, SAMPLE_RATE
from earguard.audio.decode import open_audio
from earguard.audio.segments import Segment, split_segments
from tests.helpers.audio import CLEAN_AUDIO, OTHER_AUDIO, encode_audio, make_silence, make_white_noise
from tests.helpers.containers import list_segments


@pytest.mark.slow
@given(block_lengths=st.lists(st.integers(0, 45 * SAMPLE_RATE), max_size=4), seed=st.integers(0, 9))
def test_split_segments_partitions_stream(block_lengths, seed):
    rng = np.random.default_rng(seed)
    blocks = [rng.random((length, 1), np.float32) for length in block_lengths]
    segments = list(split_segments(blocks))
    lengths = [len(segment.samples) for segment in segments]
    assert all(0 < length <= 30 * SAMPLE_RATE for length in lengths)
    assert [round(segment.start_s * SAMPLE_RATE) for segment in segments] == np.cumsum([0, *lengths])[:-1].tolist()
    assert b"".join(segment.samples.tobytes() for segment in segments) == b"".join(block.tobytes() for block in blocks)


def test_split_segments_splits_long_recording_in_pause():
    recording = np.concatenate([make_white_noise(22, 0.1), make_white_noise(1), make_white_noise(20, 0.1)])
    segments = list_segments(recording)
    assert 22 < segments[1].start_s < 23


def test_split_segments_keeps_short_recording_whole():
    [segment] = list_segments(np.concatenate([CLEAN_AUDIO, make_silence(1), OTHER_AUDIO]))
    assert segment.channel is None


def test_split_segments_downmixes_one_speaker_on_two_microphones():
    reverberant = np.convolve(CLEAN_AUDIO, make_white_noise(0.05, 0.03))[: len(CLEAN_AUDIO)]
    [segment] = list_segments(np.stack([CLEAN_AUDIO, reverberant]))
    assert segment.channel is None


def test_split_segments_separates_overlapping_speakers():
    segments = list_segments(np.stack([CLEAN_AUDIO, OTHER_AUDIO[: len(CLEAN_AUDIO)]]))
    assert [segment.start_s for segment in segments] == [0, 0]
    assert [segment.channel for segment in segments] == [0, 1]


@pytest.mark.slow
def test_split_segments_has_bounded_memory():
    content = encode_audio(make_silence(60), "flac", "flac", repeat=20)
    tracemalloc.start()
    try:
        with open_audio(content) as stream_blocks:
            duration_s = sum(segment.duration_s for segment in split_segments(stream_blocks()))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    decoded_bytes = 1200 * SAMPLE_RATE * 4
    assert duration_s == pytest.approx(1200)
    assert peak_bytes < decoded_bytes / 5


def test_active_duration_excludes_long_silence():
    [unpadded] = list_segments(CLEAN_AUDIO)
    [padded] = list_segments(np.concatenate([CLEAN_AUDIO, make_silence(26)]))
    assert unpadded.active_duration_s == unpadded.duration_s
    assert padded.active_duration_s == pytest.approx(unpadded.duration_s + 7, abs=0.1)


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        pytest.param(make_silence(1), True, id="silence"),
        pytest.param(make_silence(1) + 0.5, True, id="dc_offset"),
        pytest.param(CLEAN_AUDIO[: MIN_SAMPLES - 1], True, id="too_short"),
        pytest.param(CLEAN_AUDIO, False, id="speech"),
    ],
)
def test_segment_is_blank(samples, expected):
    assert Segment(0, samples).is_blank == expected
