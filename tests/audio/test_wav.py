import numpy as np

from earguard.audio.wav import encode_wav, quantize_pcm16
from earguard.audio.windows import read
from tests.helpers.audio import CLEAN_AUDIO, make_white_noise


def test_encode_wav_round_trip():
    assert np.array_equal(read(encode_wav(CLEAN_AUDIO)), CLEAN_AUDIO)


def test_encode_wav_saturates_at_full_scale():
    assert np.allclose(read(encode_wav(np.float32([2, -2]))), [1, -1], atol=1e-4)


def test_quantize_pcm16_matches_wav_round_trip():
    noise = make_white_noise(0.1, 0.5)
    assert np.array_equal(quantize_pcm16(noise), read(encode_wav(noise)))
