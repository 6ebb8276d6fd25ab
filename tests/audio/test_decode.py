import socket

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earguard.audio import SAMPLE_RATE
from earguard.audio.decode import check_duration
from earguard.audio.wav import encode_wav
from earguard.audio.windows import read
from earguard.errors import EarguardError, LimitError
from tests.helpers.audio import CLEAN_AUDIO, encode_audio, make_silence
from tests.helpers.containers import Track, mux_tracks

CODECS_BY_CONTAINER = {"wav": "pcm_s16le", "flac": "flac", "mp3": "libmp3lame", "ogg": "libopus", "ipod": "aac"}
WAV_DATA_CHUNK_OFFSET = 36


@pytest.fixture(scope="module")
def encoded_clips():
    return {
        container: encode_audio(CLEAN_AUDIO[:8000], container, codec)
        for container, codec in CODECS_BY_CONTAINER.items()
    }


@pytest.mark.slow
@given(sample_rate=st.integers(4_000, 96_000), frequency_hz=st.integers(100, 1_500))
def test_resampling_preserves_duration_and_frequency(sample_rate, frequency_hz):
    tone = 0.5 * np.sin(2 * np.pi * frequency_hz * np.arange(sample_rate) / sample_rate)
    resampled = read(tone, sample_rate)
    assert abs(len(resampled) - SAMPLE_RATE) <= 1
    assert np.abs(np.fft.rfft(resampled, SAMPLE_RATE)).argmax() == frequency_hz


@pytest.mark.slow
@given(container=st.sampled_from(list(CODECS_BY_CONTAINER)), seed=st.integers(0, 10**6))
def test_decode_fuzzed_file_returns_audio_or_earguard_error(encoded_clips, container, seed):
    rng = np.random.default_rng(seed)
    content = encoded_clips[container]
    fuzzed = np.frombuffer(content, np.uint8)[: rng.integers(100, 2 * len(content))].copy()
    fuzzed[rng.integers(0, [100, len(fuzzed)])] = rng.integers(0, 256, 2)
    try:
        samples = read(fuzzed.tobytes())
    except EarguardError:
        return
    assert (np.abs(samples) <= 1).all()


@pytest.mark.parametrize(
    ("filename", "template"),
    [
        pytest.param("list.ffconcat", "ffconcat version 1.0\nfile secret.wav\n", id="concat_file"),
        pytest.param(
            "list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:3,\nsecret.mp3\n#EXT-X-ENDLIST\n", id="hls_file"
        ),
        pytest.param(
            "list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:3,\n{url}\n#EXT-X-ENDLIST\n", id="hls_url"
        ),
    ],
)
def test_decode_rejects_playlists_and_urls(tmp_path, monkeypatch, filename, template):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret.wav").write_bytes(encode_audio(CLEAN_AUDIO))
    (tmp_path / "secret.mp3").write_bytes(encode_audio(CLEAN_AUDIO, "mp3", "libmp3lame"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"
        (tmp_path / filename).write_text(template.format(url=url))
        for source in (filename, (tmp_path / filename).read_bytes(), url):
            with pytest.raises(EarguardError):
                read(source)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_decode_ignores_non_utf8_tag():
    content = encode_wav(CLEAN_AUDIO)
    tag = b"LIST\x14\0\0\0INFOINAM\x08\0\0\0caf\xe9\xff\xfe\0\0"
    tagged_content = content[:WAV_DATA_CHUNK_OFFSET] + tag + content[WAV_DATA_CHUNK_OFFSET:]
    assert np.array_equal(read(tagged_content), CLEAN_AUDIO)


def test_check_duration_limits_seconds():
    content = encode_wav(make_silence(2))
    check_duration(content, max_s=2.1)
    with pytest.raises(LimitError, match="longer than the limit"):
        check_duration(content, max_s=1.9)


@pytest.mark.parametrize("delay_s", [10, 1e9])
def test_check_duration_includes_gaps_of_every_track(delay_s):
    content = mux_tracks(Track(CLEAN_AUDIO), Track(CLEAN_AUDIO, get_delay_s=lambda time_s: delay_s))
    with pytest.raises(LimitError, match="longer than the limit"):
        check_duration(content, max_s=12)


def test_check_duration_does_not_add_track_durations():
    check_duration(mux_tracks(Track(CLEAN_AUDIO), Track(CLEAN_AUDIO)), max_s=3.1)


def test_check_duration_limits_samples_of_all_tracks():
    with pytest.raises(LimitError, match="more samples"):
        check_duration(mux_tracks(*[Track(CLEAN_AUDIO)] * 8), max_s=3.1)


def test_check_duration_limits_total_samples():
    content = encode_audio(np.zeros((SAMPLE_RATE, 8)))
    with pytest.raises(LimitError, match="more samples"):
        check_duration(content, max_s=1.1)
