"""Five GAN purifiers, which resynthesize the spectrogram. They share one signal path and one architecture."""

from dataclasses import dataclass
from typing import Literal

WEIGHTS_FILENAME = "gan.safetensors"

type SearchLoss = Literal["squared_error", "chordal", "regularized_chordal"]


@dataclass(frozen=True, kw_only=True)
class GanConfig:
    """The properties in which the five published GANs differ."""

    critic_count: int = 1
    uses_sobolev_ipm: bool = False
    """Whether the critics maximize the Sobolev integral probability metric instead of the logistic objective."""
    uses_regularizer: bool = False
    """Whether the critic loss includes the eigenvalue regularizer of RSD-GAN."""
    class_count: int = 1
    """The number of k-means classes that condition the generators and critics."""
    generator_count: int = 1
    uses_cepstral_smoothing: bool = False
    """Whether the input is reduced to the information in its MFCCs."""
    search_loss: SearchLoss | None = None
    """The loss of the first generator's latent search; None disables that search."""
    griffin_lim_iteration_count: int = 0


GAN_CONFIGS = {
    "a-gan": GanConfig(uses_cepstral_smoothing=True),
    "ccd-gan": GanConfig(class_count=8, search_loss="chordal"),
    "cd-gan": GanConfig(class_count=8, generator_count=2, search_loss="chordal"),
    "sd-gan": GanConfig(
        critic_count=3, uses_sobolev_ipm=True, search_loss="regularized_chordal", griffin_lim_iteration_count=8
    ),
    "rsd-gan": GanConfig(uses_sobolev_ipm=True, uses_regularizer=True, search_loss="squared_error"),
}
