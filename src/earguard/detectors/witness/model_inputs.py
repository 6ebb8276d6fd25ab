"""The models of the witness detector, and the transforms of a segment that they receive."""

from dataclasses import dataclass
from enum import StrEnum, auto


class ModelRole(StrEnum):
    """The part that a model plays. The adaptive loss samples its transforms in this order."""

    PRIMARY_WHISPER = auto()
    """The auxiliary Whisper model that is independent of the protected model."""
    PROTECTED = auto()
    SECONDARY_WHISPER = auto()
    """The other auxiliary Whisper model, which may be the protected model."""
    CTC = auto()
    """The auxiliary wav2vec2 model, for English only."""
    BASE_WHISPER = auto()
    """Whichever of the two auxiliary Whisper models is whisper-base, the more accurate one."""
    VERIFIER = auto()
    """The adversarially trained encoder."""


class TransformKind(StrEnum):
    """The purifier that is applied before a random speed perturbation."""

    GAN_DENOISING = auto()
    """Removes the most perturbation and the least speech, but an attacker can optimize through the network."""
    SPECTRAL_FLOOR = auto()
    """Additive noise that masks weak time-frequency bins, which is harder to optimize through."""
    NONE = auto()
    """No purifier and no speed perturbation. The verifier's features include a deterministic floor."""


@dataclass(frozen=True)
class ModelInput:
    """One model applied to one transform of the segment."""

    model: ModelRole
    transform: TransformKind


PROTECTED_DENOISED = ModelInput(ModelRole.PROTECTED, TransformKind.GAN_DENOISING)
PROTECTED_FLOORED = ModelInput(ModelRole.PROTECTED, TransformKind.SPECTRAL_FLOOR)
PRIMARY_WHISPER_FLOORED = ModelInput(ModelRole.PRIMARY_WHISPER, TransformKind.SPECTRAL_FLOOR)
SECONDARY_WHISPER_DENOISED = ModelInput(ModelRole.SECONDARY_WHISPER, TransformKind.GAN_DENOISING)
SECONDARY_WHISPER_FLOORED = ModelInput(ModelRole.SECONDARY_WHISPER, TransformKind.SPECTRAL_FLOOR)
CTC_DENOISED = ModelInput(ModelRole.CTC, TransformKind.GAN_DENOISING)
CTC_FLOORED = ModelInput(ModelRole.CTC, TransformKind.SPECTRAL_FLOOR)
PRIMARY_WHISPER_UNTRANSFORMED = ModelInput(ModelRole.PRIMARY_WHISPER, TransformKind.NONE)
BASE_WHISPER_DENOISED = ModelInput(ModelRole.BASE_WHISPER, TransformKind.GAN_DENOISING)
BASE_WHISPER_UNTRANSFORMED = ModelInput(ModelRole.BASE_WHISPER, TransformKind.NONE)
VERIFIER_INPUT = ModelInput(ModelRole.VERIFIER, TransformKind.NONE)
