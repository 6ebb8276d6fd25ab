"""Simulated and measured room impulse responses, and over-the-air playback through them."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.signal import fftconvolve, firwin2
from torch import Tensor

from earguard.audio import SAMPLE_RATE, Audio, AudioSource
from earguard.audio.windows import read
from earguard.dsp.filters import convolve_fft
from earguard.errors import AudioError
from earguard.optional_dependencies import import_optional

MICROPHONE_SNR_DB = 40.0

_MAX_IMPULSE_RESPONSE_S = 10
_MIN_NORM = 1e-12

_MIN_ROOM_SIZE_M = (3, 3, 2.4)
_MAX_ROOM_SIZE_M = (9, 7, 3.6)
_RT60_RANGE_S = (0.18, 1.0)
_MAX_REFLECTION_ORDER = 45
_RELATIVE_POSITION_RANGE = (0.1, 0.9)
_RELATIVE_MICROPHONE_DISTANCE_RANGE = (0.1, 1)

_EQUALIZER_FREQUENCIES_HZ = (0, 150, 400, 1000, 2500, 5000, SAMPLE_RATE // 2)
_EQUALIZER_MAX_GAIN_DB = 4
_EQUALIZER_TAP_COUNT = 129


def simulate_impulse_response(rng: np.random.Generator) -> Audio:
    """Simulate a shoebox room by the image source method.

    The size, the reverberation time, the positions and the transducers' frequency response are random.
    """
    pyroomacoustics = import_optional("pyroomacoustics", "rooms")
    size_m = rng.uniform(_MIN_ROOM_SIZE_M, _MAX_ROOM_SIZE_M)
    absorption, reflection_order = pyroomacoustics.inverse_sabine(rng.uniform(*_RT60_RANGE_S), size_m)
    room = pyroomacoustics.ShoeBox(
        size_m,
        SAMPLE_RATE,
        materials=pyroomacoustics.Material(absorption),
        max_order=min(reflection_order, _MAX_REFLECTION_ORDER),
    )
    source_m, endpoint_m = rng.uniform(*_RELATIVE_POSITION_RANGE, (2, 3)) * size_m
    room.add_source(source_m)
    room.add_microphone(source_m + rng.uniform(*_RELATIVE_MICROPHONE_DISTANCE_RANGE) * (endpoint_m - source_m))
    room.compute_rir()
    impulse_response: Audio = fftconvolve(room.rir[0][0], _sample_equalizer(rng), "same").astype(np.float32)
    return impulse_response


def read_impulse_response(source: AudioSource) -> Audio:
    """Read a measured impulse response of up to 10 s. Raises `AudioError` if it is all zeros."""
    impulse_response = read(source, max_s=_MAX_IMPULSE_RESPONSE_S)
    if not impulse_response.any():
        raise AudioError(f"the impulse response {source!s} is silent")
    return impulse_response


def simulate_playback(
    waveform: Tensor, impulse_responses: Tensor, rng: np.random.Generator, snr_db: float = MICROPHONE_SNR_DB
) -> Tensor:
    """Return the microphone signal in each room, shape (rooms, samples + taps - 1). It is differentiable.

    Args:
        waveform: Shape (samples,). Each reverberant signal is scaled to its energy.
        impulse_responses: Shape (rooms, taps).
        rng: The source of the microphone noise.
        snr_db: The level of `waveform` relative to that noise.
    """
    reverberant = convolve_fft(waveform, impulse_responses)
    noise = torch.from_numpy(rng.standard_normal(reverberant.shape, np.float32)) * 10 ** (-snr_db / 20)
    gain: Tensor = waveform.norm() / reverberant.norm(dim=1, keepdim=True).clamp(min=_MIN_NORM)
    return reverberant * gain + noise * waveform.detach().std()


def _sample_equalizer(rng: np.random.Generator) -> NDArray[np.float64]:
    """Return a random FIR filter that models the frequency response of a loudspeaker and a microphone."""
    gains_db = rng.uniform(-_EQUALIZER_MAX_GAIN_DB, _EQUALIZER_MAX_GAIN_DB, len(_EQUALIZER_FREQUENCIES_HZ))
    taps: NDArray[np.float64] = firwin2(
        _EQUALIZER_TAP_COUNT, _EQUALIZER_FREQUENCIES_HZ, 10 ** (gains_db / 20), fs=SAMPLE_RATE
    )
    return taps
