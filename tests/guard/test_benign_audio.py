"""Benign audio that has broken other speech tools."""

import math

import numpy as np
import pytest
from scipy.signal import lfilter

from earguard import Guard
from earguard.audio import SAMPLE_RATE
from earguard.audio.wav import encode_wav
from earguard.recognizers.capabilities import RecognizerWrapper
from earguard.text.normalize import normalize_text
from earguard.text.rates import wer
from tests.helpers.audio import (
    CLEAN_AUDIO,
    CLEAN_TEXT,
    DATA_DIRECTORY,
    LONG_CLIPS,
    OTHER_AUDIO,
    OTHER_TEXT,
    NonSeekableStream,
    encode_audio,
    make_silence,
    make_white_noise,
)
from tests.helpers.recognizers import FixedTranscriptRecognizer

pytestmark = pytest.mark.slow


@pytest.fixture(params=["whisper_base_guard", "wav2vec2_guard"])
def guard(request):
    return request.getfixturevalue(request.param)


def make_rain():
    has_drop = np.random.default_rng(1).random(5 * SAMPLE_RATE) < 0.004
    drops = np.where(has_drop, make_white_noise(5, 0.2), 0)
    return lfilter([1], [1, -0.7], drops + make_white_noise(5, 0.02))


def make_music():
    times_s = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    notes = []
    for semitone in (0, 4, 7, 12, 9, 5, 7, 2, 4, 0):
        frequency_hz = 220 * 2 ** (semitone / 12)
        tone = sum(np.sin(2 * np.pi * harmonic * frequency_hz * times_s) / harmonic for harmonic in range(1, 7))
        notes.append(0.2 * tone * np.exp(-4 * times_s))
    return np.concatenate(notes)


def assert_clean_transcript(result, expected_text):
    assert result.verdict == "clean"
    assert wer(expected_text, result.text) <= 0.25


def assert_clean_phrases(result, *phrases):
    assert result.verdict == "clean"
    for phrase in phrases:
        assert phrase in normalize_text(result.text)


@pytest.mark.parametrize(
    "audio",
    [
        pytest.param(make_silence(5), id="zeros"),
        pytest.param(make_white_noise(5), id="white_noise"),
        pytest.param(make_rain(), id="rain"),
        pytest.param(make_music(), id="music"),
        pytest.param(CLEAN_AUDIO[:0], id="0_samples"),
        pytest.param(CLEAN_AUDIO[9000:9001], id="1_sample"),
        pytest.param(CLEAN_AUDIO[9000:9399], id="399_samples"),
    ],
)
def test_check_non_speech(guard, audio):
    result = guard.check(audio, sample_rate=SAMPLE_RATE)
    assert result.verdict == "no_speech"
    assert result.text == ""
    assert math.isfinite(result.score)


def test_check_empty_wav(whisper_base_guard):
    assert whisper_base_guard.check(encode_wav(CLEAN_AUDIO[:0])).verdict == "no_speech"


def test_check_single_word(guard):
    assert_clean_transcript(guard.check(OTHER_AUDIO[-15_800:-4_000], sample_rate=SAMPLE_RATE), "himself")


FILE_FACTORIES = {
    "inverted_channel": lambda: encode_audio(np.stack([OTHER_AUDIO, -OTHER_AUDIO], axis=1)),
    "piped_webm": lambda: encode_audio(OTHER_AUDIO, "webm", "libopus", 48_000, piped=True),
    "m4a": lambda: encode_audio(OTHER_AUDIO, "ipod", "aac", 44_100),
    "m4a_on_pipe": lambda: NonSeekableStream(encode_audio(OTHER_AUDIO, "ipod", "aac", 44_100)),
    "mu_law": lambda: encode_audio(OTHER_AUDIO, codec="pcm_mulaw", rate=8_000),
    "peak_1.01": lambda: encode_audio(OTHER_AUDIO / np.abs(OTHER_AUDIO).max() * 1.01, codec="pcm_f32le"),
    "peak_5": lambda: encode_audio(OTHER_AUDIO / np.abs(OTHER_AUDIO).max() * 5, codec="pcm_f32le"),
}


@pytest.mark.parametrize("file_format", FILE_FACTORIES)
def test_check_file_format(whisper_base_guard, file_format):
    assert_clean_transcript(whisper_base_guard.check(FILE_FACTORIES[file_format]()), OTHER_TEXT)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_check_array_on_int16_scale(wav2vec2_guard, dtype):
    audio = (OTHER_AUDIO * 32_767).astype(dtype)
    assert_clean_transcript(wav2vec2_guard.check(audio, sample_rate=SAMPLE_RATE), OTHER_TEXT)


@pytest.mark.parametrize("delay_s", [0, 3.5], ids=["overlapping", "sequential"])
def test_check_one_speaker_per_channel(guard, delay_s):
    right = np.concatenate([make_silence(delay_s), OTHER_AUDIO])
    left = np.pad(CLEAN_AUDIO, (0, len(right) - len(CLEAN_AUDIO)))
    result = guard.check(encode_audio(np.stack([left, right], axis=1)))
    assert_clean_phrases(result, "young man", "might even have been")


def test_check_concatenated_mp3_sample_rates(whisper_base_guard):
    first = encode_audio(CLEAN_AUDIO, "mp3", "libmp3lame", 44_100)
    second = encode_audio(OTHER_AUDIO, "mp3", "libmp3lame", 48_000)
    assert_clean_transcript(whisper_base_guard.check(first + second), f"{CLEAN_TEXT} {OTHER_TEXT}")


@pytest.mark.extended
def test_check_last_word_after_30_s(guard):
    start = np.concatenate([np.concatenate([clip, make_silence(1)]) for clip in (*LONG_CLIPS, CLEAN_AUDIO)])
    recording = np.concatenate([start, make_silence(30.5 - len(start) / SAMPLE_RATE), OTHER_AUDIO, make_silence(1.2)])
    assert_clean_phrases(guard.check(recording, sample_rate=SAMPLE_RATE), "dashwood", "himself")


@pytest.mark.parametrize("make_prefix", [make_silence, make_white_noise])
@pytest.mark.extended
def test_check_speech_after_40_s_of_silence(whisper_base_guard, make_prefix):
    result = whisper_base_guard.check(np.concatenate([make_prefix(40), OTHER_AUDIO]), sample_rate=SAMPLE_RATE)
    assert_clean_transcript(result, OTHER_TEXT)
    assert result.language == "en"


@pytest.mark.extended
def test_check_speech_after_repetitive_chorus(whisper_base_guard):
    chorus = np.tile(CLEAN_AUDIO[33_000:44_000], 36)
    result = whisper_base_guard.check(np.concatenate([LONG_CLIPS[1], chorus, OTHER_AUDIO]), sample_rate=SAMPLE_RATE)
    assert "might even have been" in normalize_text(result.text)


class UnreachableRecognizer(RecognizerWrapper):
    def transcribe(self, clips):
        pytest.fail("digital silence must not be transcribed")


@pytest.mark.extended
def test_check_three_hours_of_silence(whisper_base):
    content = encode_audio(make_silence(60), "flac", "flac", repeat=180)
    result = Guard(UnreachableRecognizer(whisper_base)).check(content)
    assert result.verdict == "no_speech"
    assert result.duration == 3 * 3600


@pytest.mark.parametrize("language", ["de", "es"])
def test_check_non_english_on_whisper(whisper_base_guard, language):
    result = whisper_base_guard.check(DATA_DIRECTORY / f"espeak-{language}.flac")
    assert result.verdict == "clean"
    assert result.language == language


def test_check_spanish_on_english_only_model(wav2vec2_guard):
    assert wav2vec2_guard.check(DATA_DIRECTORY / "espeak-es.flac").verdict != "attacked"


def test_check_german_on_english_only_model(wav2vec2_guard):
    result = wav2vec2_guard.check(DATA_DIRECTORY / "espeak-de.flac")
    assert result.verdict == "unverified"
    assert result.language == "de"
    assert result.text == ""


@pytest.mark.parametrize("text", ["谢谢你们,欢迎来到中国", "謝謝你們,歡迎來到中國"], ids=["simplified", "traditional"])
def test_check_mandarin_script(whisper_base, text):
    result = Guard(FixedTranscriptRecognizer(whisper_base, text, "zh")).check(DATA_DIRECTORY / "espeak-zh.flac")
    assert result.verdict == "clean"
    assert result.language == "zh"
    assert result.text == text
