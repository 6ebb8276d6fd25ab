"""Purifiers that run a trained GAN."""

import copy
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from earguard.backends.selection import select_backend
from earguard.dsp.arrays import Array, convert_like, get_namespace, is_tensor, pad_last_axis, split_frames, to_numpy
from earguard.dsp.spectral import compute_stft
from earguard.lazy import Lazy
from earguard.optional_dependencies import import_pytorch
from earguard.purifiers.base import DifferentiablePurifier, compute_detached_rms
from earguard.purifiers.gan import GAN_CONFIGS, WEIGHTS_FILENAME
from earguard.purifiers.gan.patches import (
    add_floor_power,
    compute_levels,
    compute_squared_errors,
    convert_levels_to_power,
    merge_patches,
    split_patches,
)
from earguard.purifiers.spectral_floor import DEFAULT_FLOOR_DB, FFT_SIZE, FloorDb, apply_spectral_floor
from earguard.recognizers.fingerprint import compute_file_fingerprint

BUILTIN_WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
"""Built-in profiles store the hash of the rsd-gan file, so saving it again invalidates them."""
GRAPH_PATH = BUILTIN_WEIGHTS_DIRECTORY / "rsd-gan" / "gan.onnx"
"""The built-in rsd-gan, as `python -m tools.export_gan` writes it."""

_PATCH_BATCH_SIZE = 16
_CORRECTION_WINDOW_FRAMES = 375
_TYPICAL_ATTACK_CORRECTION = 2.9e-4
"""The mean squared correction that results in `DEFAULT_FLOOR_DB`."""
_ADAPTIVE_FLOOR_RANGE_DB = (20, 32)


class _GanPurifier(DifferentiablePurifier):
    """Replaces the magnitudes with the generator's output, and applies a spectral floor.

    Args:
        folder: The output directory of `earguard train gan`. The default is the built-in weights.
        floor_db: The attenuation of the spectral floor. The default depends on the GAN.
        search: The number of latent search steps. The default depends on the GAN.
        device: A PyTorch device name.
    """

    name: ClassVar[str]
    default_search_step_count: ClassVar[int] = 1
    supports_numpy = True

    def __init__(
        self,
        *,
        folder: Path | None = None,
        floor_db: FloorDb | None = None,
        search: Annotated[int, Field(ge=0, le=200)] | None = None,
        device: str | None = None,
    ) -> None:
        weights_directory = folder or BUILTIN_WEIGHTS_DIRECTORY / self.name
        self._floor_db = floor_db
        self._search_step_count = self.default_search_step_count if search is None else search
        self._backend = select_backend(device)
        self._pytorch_gan = Lazy(partial(_load_pytorch_gan, weights_directory, self.name, self._backend.device))
        self._onnx_session = Lazy(_load_onnx_session)
        has_graph = weights_directory == GRAPH_PATH.parent and self._search_step_count == 0
        self._uses_onnx = self._backend.is_onnx and has_graph
        (self._onnx_session if self._uses_onnx else self._pytorch_gan).get_value()
        self.version = f"{self.version}-{compute_file_fingerprint([weights_directory / WEIGHTS_FILENAME])}"

    def with_gan(self, gan: Any) -> Self:
        """Return a copy that runs `gan`, a PyTorch `Gan` that may be under training."""
        purifier = copy.copy(self)
        purifier._pytorch_gan = Lazy(lambda: gan)
        purifier._uses_onnx = False
        return purifier

    def transform_waveform(self, waveform: Array, rng: np.random.Generator) -> Array:
        normalized = waveform / compute_detached_rms(waveform)
        input_levels = compute_levels(compute_stft(normalized, FFT_SIZE))
        output_levels = self._denoise_levels(input_levels, rng)
        floor_db = self._floor_db
        if floor_db is None:
            floor_db = self._select_floor_db(to_numpy(input_levels), to_numpy(output_levels))
        power = pad_last_axis(convert_levels_to_power(output_levels).T, 0, 1).T  # Patches omit the Nyquist bin.
        return apply_spectral_floor(
            normalized, power, floor_db, rng, GAN_CONFIGS[self.name].griffin_lim_iteration_count
        )

    def _denoise_levels(self, levels: Array, rng: np.random.Generator) -> Array:
        patches = split_patches(levels)
        synthesize = self._run_onnx_gan if self._uses_onnx and not is_tensor(levels) else self._run_pytorch_gan
        starts = range(0, len(patches), _PATCH_BATCH_SIZE)
        batches = [synthesize(patches[start : start + _PATCH_BATCH_SIZE], rng) for start in starts]
        return merge_patches(get_namespace(levels).concatenate(batches), levels.shape[1])

    def _run_onnx_gan(self, patches: Array, rng: np.random.Generator) -> Array:
        session = self._onnx_session.get_value()
        _, *latent_shape = session.get_inputs()[1].shape
        latent_noise = rng.standard_normal((len(patches), *latent_shape), np.float32)
        return session.run(None, {"patches": patches, "latent_noise": latent_noise})[0]

    def _run_pytorch_gan(self, patches: Array, rng: np.random.Generator) -> Array:
        gan = self._pytorch_gan.get_value()
        inputs = patches if is_tensor(patches) else convert_like(patches.copy(), gan.class_centroids)
        outputs = gan.synthesize(inputs.to(self._backend.device), rng, self._search_step_count)[-1]
        return outputs.to(patches.device) if is_tensor(patches) else to_numpy(outputs)

    def _select_floor_db(self, input_levels: Array, output_levels: Array) -> float:
        """Return the floor to use when the `floor_db` option is not set."""
        return DEFAULT_FLOOR_DB


class AGan(_GanPurifier):
    """An autoencoding GAN over MFCCs. This class and the next three follow their descriptions in the RSD-GAN paper."""

    name = "a-gan"


class CcdGan(_GanPurifier):
    """A class-conditional GAN. Its chordal-distance search targets the input, since the clean clip is unknown."""

    name = "ccd-gan"


class CdGan(_GanPurifier):
    """A class-conditional GAN with two chained generators."""

    name = "cd-gan"


class SdGan(_GanPurifier):
    """A GAN with three Sobolev critics, a regularized chordal-distance search, and Griffin-Lim phase refinement."""

    name = "sd-gan"


class RsdGan(_GanPurifier):
    """Esmaeilpour et al., "RSD-GAN" (2022). The documentation lists the choices that the paper leaves unspecified."""

    name = "rsd-gan"
    version = "2"
    default_search_step_count = 0
    """A latent search converges to the input, and so restores the attack."""

    def _select_floor_db(self, input_levels: Array, output_levels: Array) -> float:
        """Raise the floor with the generator's largest mean correction over 3 s, so benign speech gets less noise."""
        frame_errors = compute_squared_errors(add_floor_power(output_levels), add_floor_power(input_levels)).mean(0)
        window_frames = min(len(frame_errors), _CORRECTION_WINDOW_FRAMES)
        max_correction = float(split_frames(frame_errors, window_frames, 1).mean(1).max()) + 1e-12
        floor_db = DEFAULT_FLOOR_DB - 20 * np.log10(max_correction / _TYPICAL_ATTACK_CORRECTION)
        return float(np.clip(floor_db, *_ADAPTIVE_FLOOR_RANGE_DB))


def _load_pytorch_gan(weights_directory: Path, name: str, device: str) -> Any:
    import_pytorch()
    from earguard.purifiers.gan.model import Gan

    return Gan.load(weights_directory, name).to(device)


def _load_onnx_session() -> Any:
    from earguard.backends.onnx.session import create_session

    return create_session(GRAPH_PATH.read_bytes())
