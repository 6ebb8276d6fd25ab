"""Properties that every registered purifier has."""

from functools import cache

import numpy as np
import pytest
import torch

from earguard import purify
from earguard.audio import SAMPLE_RATE
from earguard.detectors.spec import DefenseSpec, create_purifier
from earguard.dsp.levels import compute_rms
from earguard.dsp.quality_metrics import compute_stoi
from earguard.purifiers import PURIFIERS
from earguard.purifiers.base import apply_purifier_with_gradient
from earguard.purifiers.gan import GAN_CONFIGS
from earguard.text.rates import wer
from tests.helpers.audio import CLEAN_AUDIO, CLEAN_TEXT, SAMPLES_DIRECTORY, make_silence, make_white_noise

SLOW_PURIFIERS = {*GAN_CONFIGS, "mel", "mrca"}
PURIFIER_NAMES = [
    pytest.param(name, marks=pytest.mark.slow) if name in SLOW_PURIFIERS else name for name in PURIFIERS.list_names()
]


@cache
def load_purifier(name):
    return create_purifier(DefenseSpec.parse(name), None)


def purify_clip(name, clip):
    return load_purifier(name).purify(clip, np.random.default_rng(0))


@cache
def purify_clean_audio(name):
    return purify_clip(name, CLEAN_AUDIO)


@pytest.mark.parametrize("name", PURIFIER_NAMES)
def test_purify_preserves_length_level_and_speech(name):
    purified = purify_clean_audio(name)
    assert purified.shape == CLEAN_AUDIO.shape
    assert purified.dtype == np.float32
    assert compute_rms(purified) == pytest.approx(compute_rms(CLEAN_AUDIO), rel=0.02)
    assert not np.array_equal(purified, CLEAN_AUDIO)
    assert compute_stoi(CLEAN_AUDIO, purified) > 0.6


@pytest.mark.parametrize("name", PURIFIER_NAMES)
def test_purify_is_reproducible_in_new_instance(name):
    purified = create_purifier(DefenseSpec.parse(name), None).purify(CLEAN_AUDIO, np.random.default_rng(0))
    np.testing.assert_array_equal(purified, purify_clean_audio(name))


@pytest.mark.parametrize("name", PURIFIER_NAMES)
def test_purify_preserves_silence(name):
    assert not purify_clip(name, make_silence(1)).any()


@pytest.mark.parametrize("name", PURIFIER_NAMES)
@pytest.mark.parametrize(
    "clip",
    [
        pytest.param(CLEAN_AUDIO[:0], id="empty"),
        pytest.param(CLEAN_AUDIO[9000:9001], id="one_sample"),
        pytest.param(CLEAN_AUDIO[9000:9400], id="one_frame"),
        pytest.param(np.concatenate([make_silence(1), CLEAN_AUDIO]), id="leading_silence"),
    ],
)
def test_purify_accepts_degenerate_clip(name, clip):
    purified = purify_clip(name, clip)
    assert len(purified) == len(clip)
    assert np.isfinite(purified).all()


@pytest.mark.parametrize("name", [*PURIFIER_NAMES, "python:examples.my_defences:Jitter"])
def test_apply_purifier_with_gradient_matches_purify(name):
    waveform = torch.tensor(CLEAN_AUDIO, requires_grad=True)
    purified = apply_purifier_with_gradient(load_purifier(name), waveform, np.random.default_rng(0))
    np.testing.assert_allclose(purified.detach(), purify_clean_audio(name), atol=1e-5)
    [gradient] = torch.autograd.grad(purified.square().sum(), waveform)
    assert gradient.isfinite().all()
    assert gradient @ waveform > 0


def test_lpc_preserves_resonance():
    frequency_hz = 1500
    times_s = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    tone = (0.1 * np.sin(2 * np.pi * frequency_hz * times_s)).astype(np.float32)
    purified = purify_clip("lpc", tone + make_white_noise(1))
    assert np.abs(np.fft.rfft(purified)).argmax() == pytest.approx(frequency_hz, abs=60)


@pytest.mark.parametrize("name", [pytest.param("mrca", marks=pytest.mark.extended), "noise", "floor", "rsd-gan"])
def test_purify_restores_attacked_speech(name, whisper_base):
    [transcript] = whisper_base.transcribe([purify(SAMPLES_DIRECTORY / "attacked.wav", name)])
    assert "door" not in transcript.text
    assert wer(CLEAN_TEXT, transcript.text) <= 0.5


def test_dompteur_removes_attack_target(whisper_base):
    [transcript] = whisper_base.transcribe([purify(SAMPLES_DIRECTORY / "attacked.wav", "dompteur")])
    assert "door" not in transcript.text
