"""Audio, measurements and test doubles that the attack tests share."""

import numpy as np
import torch

from earguard.audio import SAMPLE_RATE
from earguard.audio.windows import read
from earguard.recognizers.base import LossOutput, Transcript
from tests.helpers.audio import CLEAN_AUDIO

SHORT_AUDIO = CLEAN_AUDIO[: round(1.2 * SAMPLE_RATE)]
SHORT_TARGET = "go on"
PURIFIED_AMPLITUDE = 0.25
CONSTANT_PURIFIER = f"python:{__name__}:ConstantPurifier"


def extract_perturbation(result, carrier=SHORT_AUDIO):
    return torch.tensor(read(result.wav) - carrier)


def compute_band_power_fraction(samples, low_hz, high_hz, sample_rate=SAMPLE_RATE):
    power = np.abs(np.fft.rfft(samples)) ** 2
    frequencies_hz = np.fft.rfftfreq(len(samples), 1 / sample_rate)
    return power[(frequencies_hz >= low_hz) & (frequencies_hz <= high_hz)].sum() / power.sum()


class ConstantPurifier:
    """A purifier that sets every sample to `PURIFIED_AMPLITUDE`, which makes purified audio identifiable."""

    def purify(self, clip, rng):
        return np.full_like(clip, PURIFIED_AMPLITUDE)


class FakeBlackBoxRecognizer:
    """A recognizer without a model or optional capabilities, whose transcript is constant."""

    name = "fake"
    fingerprint = "fake"
    language = "en"

    def transcribe(self, clips):
        return [Transcript("he was not", "en") for _ in clips]


class FakeDifferentiableRecognizer(FakeBlackBoxRecognizer):
    """A fake that records the inputs of its loss functions, and fails on any other request for logits or gradients."""

    family = "ctc"

    def __init__(self, *, matches_target=False):
        self.loss_inputs = []
        self._matches_target = matches_target

    def format_text(self, text):
        return text

    def create_loss(self, target, *, smooth=False):
        def compute_loss(waveforms):
            self.loss_inputs.append(waveforms.detach())
            loss = waveforms.square().mean(1)
            return LossOutput(loss, loss, [self._matches_target] * len(waveforms), waveforms[:, :4, None])

        return compute_loss

    def encode_audio(self, waveform):
        raise AssertionError("encode_audio bypasses the defenses")

    def compute_logits(self, waveforms):
        raise AssertionError("compute_logits bypasses the defenses")

    def create_windowed_loss(self, target, scale):
        raise AssertionError("create_windowed_loss bypasses the defenses")

    def with_language(self, language):
        raise AssertionError("with_language bypasses the defenses")
