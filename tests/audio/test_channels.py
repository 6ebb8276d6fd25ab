import numpy as np
import pytest

from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from tests.helpers.audio import CLEAN_AUDIO, LONG_CLIPS, OTHER_AUDIO, encode_audio, make_silence, make_white_noise
from tests.helpers.containers import Track, list_segments, mux_tracks


@pytest.mark.parametrize("peak", [1.01, 5, 30_000])
def test_downmix_attenuates_out_of_range_samples(peak):
    normalized = CLEAN_AUDIO / np.abs(CLEAN_AUDIO).max()
    assert np.allclose(read(encode_audio(normalized * peak, codec="pcm_f32le")), normalized, atol=1e-6)


@pytest.mark.parametrize("channel_count", [2, 6, 8])
def test_downmix_channel_counts(channel_count):
    content = encode_audio(np.tile(CLEAN_AUDIO[:, None], channel_count), "flac", "flac")
    assert np.allclose(read(content), CLEAN_AUDIO, atol=1e-4)


@pytest.mark.parametrize("gain", [1, 0.01])
def test_overlapping_tracks_are_separated(gain):
    first, second = list_segments(mux_tracks(Track(CLEAN_AUDIO), Track(gain * OTHER_AUDIO, sample_rate=44_100)))
    assert (first.channel, second.channel) == (0, 1)
    assert np.array_equal(first.samples[: len(CLEAN_AUDIO)], CLEAN_AUDIO)
    assert np.corrcoef(second.samples, OTHER_AUDIO)[0, 1] > 0.99


def test_dubbed_tracks_with_shared_background_are_separated():
    background = make_white_noise(3, 0.3 * CLEAN_AUDIO.std())[: len(CLEAN_AUDIO)]
    tracks = [Track(speech[: len(CLEAN_AUDIO)] + background) for speech in (CLEAN_AUDIO, OTHER_AUDIO)]
    assert [segment.channel for segment in list_segments(mux_tracks(*tracks))] == [0, 1]


def test_alternating_tracks_are_downmixed_in_time_order():
    delayed = np.concatenate([np.zeros_like(CLEAN_AUDIO), OTHER_AUDIO])
    [segment] = list_segments(mux_tracks(Track(delayed), Track(CLEAN_AUDIO)))
    assert segment.channel is None
    assert np.allclose(segment.samples, np.concatenate([CLEAN_AUDIO, OTHER_AUDIO]) / 2)


def test_silent_track_is_omitted():
    [segment] = list_segments(mux_tracks(Track(np.zeros((SAMPLE_RATE, 2))), Track(CLEAN_AUDIO)))
    assert segment.channel == 2
    assert np.array_equal(segment.samples, CLEAN_AUDIO)


def test_silent_tracks_give_one_blank_segment():
    [segment] = list_segments(mux_tracks(Track(make_silence(1)), Track(make_silence(1))))
    assert segment.is_blank


@pytest.mark.parametrize(
    "duplicate",
    [
        pytest.param(Track(CLEAN_AUDIO), id="identical"),
        pytest.param(Track(-CLEAN_AUDIO), id="inverted"),
        pytest.param(Track(np.stack([CLEAN_AUDIO] * 2, axis=1), "libopus", 48_000), id="stereo_opus"),
        pytest.param(Track(np.concatenate([make_silence(0.08), 0.1 * CLEAN_AUDIO])), id="encoder_delay"),
    ],
)
def test_duplicate_tracks_are_downmixed(duplicate):
    [segment] = list_segments(mux_tracks(Track(CLEAN_AUDIO), duplicate))
    assert segment.channel is None
    assert np.corrcoef(segment.samples[: len(CLEAN_AUDIO)], CLEAN_AUDIO)[0, 1] > 0.95


def test_channel_index_counts_across_tracks_and_skips_duplicates():
    stereo = np.stack([OTHER_AUDIO, LONG_CLIPS[0][: len(OTHER_AUDIO)]], axis=1)
    content = mux_tracks(Track(CLEAN_AUDIO), Track(CLEAN_AUDIO), Track(stereo), Track(stereo))
    assert [segment.channel for segment in list_segments(content)] == [0, 2, 3]


@pytest.mark.parametrize("gain", [1, 0.04])
def test_overlapping_speakers_on_three_channels(gain):
    first = np.pad(CLEAN_AUDIO, (0, len(OTHER_AUDIO) - len(CLEAN_AUDIO)))
    content = encode_audio(np.stack([first, 0.5 * first, gain * OTHER_AUDIO], axis=1))
    assert [segment.channel for segment in list_segments(content)] == [0, 2]
