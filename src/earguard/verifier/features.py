"""The verifier's input: Whisper's log-mel features at a fixed level, with a constant noise floor."""

import numpy as np
from numpy.typing import NDArray

from earguard.audio import MAX_SEGMENT_S, SAMPLE_RATE
from earguard.dsp import mel
from earguard.dsp.arrays import Array, convert_like, get_namespace, pad_last_axis
from earguard.dsp.spectral import HANN_MEAN_SQUARE
from earguard.errors import LimitError

BAND_COUNT = 80
HOP_SAMPLES = 160
PADDED_DURATIONS_S = (2, 3, 4, 5, 6, 7, 8, 10, 13, 17, 28)
"""The input durations on which the encoder is trained."""
MIN_PADDING_SAMPLES = SAMPLE_RATE // 10

_FFT_SIZE = 400
_TARGET_RMS = 0.05
_MIN_RMS = 1e-6
_FLOOR_ATTENUATION_DB = 25


def select_padded_duration_s(sample_count: int) -> int:
    """Return the shortest of `PADDED_DURATIONS_S` that holds `sample_count` samples and the minimum padding.

    Raises:
        LimitError: The clip is too long for every duration.
    """
    for duration_s in PADDED_DURATIONS_S:
        if sample_count + MIN_PADDING_SAMPLES <= duration_s * SAMPLE_RATE:
            return duration_s
    max_duration_s = PADDED_DURATIONS_S[-1] - MIN_PADDING_SAMPLES / SAMPLE_RATE
    raise LimitError(f"the verifier accepts at most {max_duration_s} s; got {sample_count / SAMPLE_RATE:.2f} s")


def pad_waveform(waveform: Array) -> tuple[Array, Array]:
    """Return a batch of one waveform of up to 30 s that is padded as in training, and its unpadded length."""
    is_too_long = len(waveform) + MIN_PADDING_SAMPLES > PADDED_DURATIONS_S[-1] * SAMPLE_RATE
    duration_s = MAX_SEGMENT_S if is_too_long else select_padded_duration_s(len(waveform))
    padded = pad_last_axis(waveform, 0, duration_s * SAMPLE_RATE - len(waveform))
    return padded[None], convert_like(np.array([len(waveform)], np.float32), waveform)


def normalize_level[Values: Array](waveforms: Values, lengths: Values) -> Values:
    """Scale each zero-padded waveform so that its first `lengths` samples have the RMS that the encoder expects."""
    mean_power = (waveforms**2).sum(1) / lengths.clip(min=1)
    gains = _TARGET_RMS * mean_power.clip(min=_MIN_RMS**2) ** -0.5
    return waveforms * gains[:, None]


def get_filterbank() -> NDArray[np.float32]:
    """Return Whisper's mel filterbank, shape (bins, bands)."""
    return mel.create_mel_filterbank(_FFT_SIZE, BAND_COUNT, 0, SAMPLE_RATE / 2)


def compute_mel_power(waveforms: Array) -> Array:
    """Return the mel power spectrogram, shape (clips, bands, frames)."""
    return mel.compute_mel_power(waveforms, get_filterbank(), _FFT_SIZE, HOP_SAMPLES)


def compute_floor_power() -> NDArray[np.float32]:
    """Return the expected mel power, shape (bands, 1), of white noise 25 dB below the normalized level."""
    noise_power = _TARGET_RMS**2 * 10 ** (-_FLOOR_ATTENUATION_DB / 10)
    window_energy = HANN_MEAN_SQUARE * _FFT_SIZE
    floor_power: NDArray[np.float32] = noise_power * window_energy * get_filterbank().sum(0)[:, None]
    return floor_power


def compute_features[Values: Array](mel_power: Values) -> Values:
    """Return the encoder's input for the mel power of normalized waveforms.

    The floor bounds the slope of the logarithm, so a quiet perturbation cannot dominate the silent bins.
    """
    log_mel = get_namespace(mel_power).log10(mel_power + convert_like(compute_floor_power(), mel_power))
    return (log_mel + 4) / 4  # Whisper's affine map to approximately [-1, 1].
