"""Test data and a quality measure for the GAN purifiers."""

import numpy as np
import torch

from earguard.audio.wav import to_pcm16
from earguard.purifiers.gan.patches import add_floor_power, compute_squared_errors
from earguard.training.gan.patch_sampler import PatchSampler
from tests.helpers.audio import CLEAN_AUDIO, make_white_noise

DRY_IMPULSE_RESPONSE = make_white_noise(0.3, 1) * np.exp(-np.arange(4800, dtype=np.float32) / 300)


@torch.no_grad()
def compute_relative_error(gan):
    """Return the error of the GAN's output on perturbed held-out speech, divided by the error of its input."""
    rng = np.random.default_rng(0)
    clean, perturbed = PatchSampler([to_pcm16(CLEAN_AUDIO)]).sample_batch(32, rng)
    denoised = gan.synthesize(perturbed, rng)[-1]
    output_error = compute_squared_errors(add_floor_power(denoised), add_floor_power(clean)).mean()
    input_error = compute_squared_errors(add_floor_power(perturbed), add_floor_power(clean)).mean()
    return float(output_error / input_error)
