import numpy as np
import pytest
import torch

from earguard.audio import SAMPLE_RATE
from earguard.audio.utterances import find_pauses, find_quiet_speech
from earguard.audio.vad import VoiceActivityDetector
from earguard.dsp.gain import attenuate_impulses
from tests.helpers.audio import CLEAN_AUDIO, OTHER_AUDIO, make_silence, make_white_noise

VAD = VoiceActivityDetector()


def test_find_pauses_between_sentences():
    [index] = find_pauses(np.concatenate([CLEAN_AUDIO, make_silence(0.5), OTHER_AUDIO]), VAD)
    assert len(CLEAN_AUDIO) <= index <= len(CLEAN_AUDIO) + SAMPLE_RATE // 2


@pytest.mark.parametrize("samples", [CLEAN_AUDIO, make_silence(2), make_silence(0)], ids=["speech", "zeros", "empty"])
def test_single_utterance_is_not_divided(samples):
    assert find_pauses(samples, VAD) == []
    assert find_quiet_speech(samples, VAD) == []


@pytest.mark.parametrize("attenuation_db", [22, 30])
def test_find_quiet_speech_between_loud_sentences(attenuation_db):
    quiet = 10 ** (-attenuation_db / 20) * OTHER_AUDIO * CLEAN_AUDIO.std() / OTHER_AUDIO.std()
    [(start, end)] = find_quiet_speech(np.concatenate([CLEAN_AUDIO, quiet, CLEAN_AUDIO]), VAD)
    assert start == pytest.approx(len(CLEAN_AUDIO), abs=SAMPLE_RATE // 2)
    assert end == pytest.approx(len(CLEAN_AUDIO) + len(quiet), abs=SAMPLE_RATE // 2)


def test_find_quiet_speech_ignores_noise():
    assert find_quiet_speech(np.concatenate([CLEAN_AUDIO, make_white_noise(3, 0.05 * CLEAN_AUDIO.std())]), VAD) == []


def test_attenuate_impulses_limits_only_the_click():
    speech = torch.tensor(0.01 * CLEAN_AUDIO)
    waveform = torch.cat([torch.tensor(make_white_noise(0.04, 0.3)), torch.zeros(SAMPLE_RATE // 5), speech])
    limited = attenuate_impulses(waveform)
    assert attenuate_impulses(speech) is speech
    assert torch.equal(limited[-len(speech) :], speech)
    assert limited.abs().max() < 3 * speech.abs().max()
