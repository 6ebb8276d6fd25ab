"""Random input transforms: a purifier, followed by a speed perturbation."""

from functools import cache

import numpy as np

from earguard.detectors.witness.config import DEFAULT_CONFIG
from earguard.detectors.witness.model_inputs import TransformKind
from earguard.dsp.arrays import Array
from earguard.dsp.gain import attenuate_impulses, equalize_loudness
from earguard.dsp.speed_perturbation import SpeedPerturbation
from earguard.purifiers.gan.purifier import RsdGan
from earguard.purifiers.spectral_floor import SpectralFloor


class RandomTransforms:
    """Samples random transforms of one waveform.

    The transforms are differentiable, so the adaptive attack runs this same code for expectation over transformation
    (EOT). Each call samples a new speed perturbation. The GAN runs once, on first use.

    Args:
        waveform: Mono 16 kHz samples, shape (samples,).
        rng: Shared by all transforms, so each result depends on the calls before it.
        device: Where the GAN runs.
        spectral_floor_db: The level of the spectral floor below the signal.
    """

    def __init__(
        self,
        waveform: Array,
        rng: np.random.Generator,
        device: str | None,
        spectral_floor_db: float = DEFAULT_CONFIG.spectral_floor_db,
    ) -> None:
        self._waveform = equalize_loudness(attenuate_impulses(waveform))
        self._rng = rng
        self._device = device
        self._spectral_floor = SpectralFloor(floor_db=spectral_floor_db)
        self._denoised_waveform: Array | None = None

    def sample_speed_perturbation(self) -> SpeedPerturbation:
        return SpeedPerturbation.sample(self._rng, len(self._waveform))

    def apply_transform(self, kind: TransformKind) -> Array:
        if kind is TransformKind.GAN_DENOISING:
            return self.apply_gan_denoising()
        return self.apply_spectral_floor()

    def apply_gan_denoising(self, speed_perturbation: SpeedPerturbation | None = None) -> Array:
        """Return the denoised waveform under `speed_perturbation`, or under a newly sampled one."""
        if speed_perturbation is None:
            speed_perturbation = self.sample_speed_perturbation()
        if self._denoised_waveform is None:
            self._denoised_waveform = load_denoiser(self._device).purify_waveform(self._waveform, self._rng)
        return speed_perturbation(self._denoised_waveform)

    def apply_spectral_floor(self) -> Array:
        speed_perturbation = self.sample_speed_perturbation()
        return speed_perturbation(self._spectral_floor.purify_waveform(self._waveform, self._rng))


@cache
def load_denoiser(device: str | None) -> RsdGan:
    return RsdGan(device=device)
