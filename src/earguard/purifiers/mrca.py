"""Purification by lossy compression."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import correlate
from torch import Tensor

from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.encode import encode_audio
from earguard.audio.windows import read
from earguard.dsp.spectral import compute_istft, compute_stft
from earguard.purifiers.base import DifferentiablePurifier


class _Encoding(NamedTuple):
    container: str
    codec: str
    bit_rate: int


_ENCODINGS = (
    _Encoding("mp3", "mp3", 16_000),
    _Encoding("mp3", "mp3", 24_000),
    _Encoding("ogg", "libopus", 8_000),
    _Encoding("ogg", "libopus", 16_000),
    _Encoding("adts", "aac", 16_000),
    _Encoding("adts", "aac", 24_000),
)
_FFT_SIZE = 512
_MAX_CODEC_DELAY_SAMPLES = SAMPLE_RATE // 5
_ENCODER_PEAK_AMPLITUDE = 0.5


@dataclass(frozen=True)
class Mrca(DifferentiablePurifier):
    """Multi-rate compression: round trips through MP3, Opus and AAC, each at two bit rates.

    The RSD-GAN paper uses a baseline of this name without specifying it. Here each time-frequency bin takes its minimum
    magnitude over the round trips, because the mean would cancel the codec noise and restore the attack.
    """

    def transform_waveform(self, waveform: Tensor, rng: np.random.Generator) -> Tensor:
        gain = _ENCODER_PEAK_AMPLITUDE / max(float(waveform.detach().abs().max()), 1e-9)
        clip = gain * waveform.detach().numpy()
        decoded_clips = np.stack([_run_codec_round_trip(clip, encoding) for encoding in _ENCODINGS])
        decoded_spectra = compute_stft(torch.from_numpy(decoded_clips), _FFT_SIZE)
        magnitudes = decoded_spectra.abs().amin(0) / gain
        phases = decoded_spectra.mean(0).sgn()

        # The backward pass treats the codecs as a time-frequency mask (BPDA).
        input_spectrum = compute_stft(waveform, _FFT_SIZE)
        mask = (magnitudes / (input_spectrum.detach().abs() + 1e-9)).clamp(max=1)
        straight_through = (input_spectrum - input_spectrum.detach()) * mask
        return compute_istft(magnitudes * phases + straight_through, len(waveform))


def _run_codec_round_trip(clip: Audio, encoding: _Encoding) -> Audio:
    """Encode and decode `clip`, and remove the codec delay."""
    padded = np.pad(clip, (0, 2 * _MAX_CODEC_DELAY_SAMPLES))
    decoded = read(encode_audio([padded], encoding.container, encoding.codec, bit_rate=encoding.bit_rate))
    correlation = correlate(decoded[: len(clip) + _MAX_CODEC_DELAY_SAMPLES], clip, "valid")
    delay_samples = int(correlation.argmax())
    return decoded[delay_samples : delay_samples + len(clip)]
