"""Selection and loading of the auxiliary models."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from earguard.audio import SAMPLE_RATE
from earguard.detectors.witness.model_inputs import ModelRole
from earguard.recognizers import DEFAULT_ASR, DEFAULT_CTC, SMALLEST_WHISPER
from earguard.recognizers.base import Scorer, WhisperEncoding, WhisperScorer
from earguard.recognizers.loading import load_cached_recognizer
from earguard.recognizers.whisper.recognizer import WhisperRecognizer
from earguard.verifier import DEFAULT_WEIGHTS_PATH
from earguard.verifier.scorer import VerifierScorer

_SILENCE = np.zeros(SAMPLE_RATE // 10, np.float32)


@dataclass(frozen=True)
class AuxiliaryModels:
    """The models that check a transcript in addition to the protected model."""

    primary_whisper: WhisperScorer
    """Neither the protected model nor its base model, so that an attack is unlikely to transfer to it."""
    secondary_whisper: WhisperScorer
    ctc: Scorer
    verifier: VerifierScorer

    def get_model(self, role: ModelRole) -> Scorer:
        """Return the model for any role but `PROTECTED` and `VERIFIER`."""
        models = {
            ModelRole.PRIMARY_WHISPER: self.primary_whisper,
            ModelRole.SECONDARY_WHISPER: self.secondary_whisper,
            ModelRole.CTC: self.ctc,
        }
        return models[self.base_whisper_role if role is ModelRole.BASE_WHISPER else role]

    @property
    def base_whisper_role(self) -> ModelRole:
        is_primary_larger = self.primary_whisper.hidden_size > self.secondary_whisper.hidden_size
        return ModelRole.PRIMARY_WHISPER if is_primary_larger else ModelRole.SECONDARY_WHISPER

    @cached_property
    def encoded_silence(self) -> WhisperEncoding:
        """Scoring a text against this uses the Whisper decoder as a language model, which no audio can influence."""
        return self.primary_whisper.encode_audio(_SILENCE)

    def preload_models(self) -> None:
        for model in (self.primary_whisper, self.secondary_whisper, self.ctc, self.verifier):
            model.encode_audio(_SILENCE).decode_greedy("en")


def load_auxiliary_models(
    protected_model: Scorer | None, device: str | None, verifier_path: Path | None = None
) -> AuxiliaryModels:
    """Return the auxiliary models, whose weights load on first use. One of them may be `protected_model` itself."""

    def load_model(name: str) -> Scorer:
        if protected_model is not None and protected_model.name == name:
            return protected_model
        return cast(Scorer, load_cached_recognizer(name, device))

    tiny = cast(WhisperScorer, load_model(SMALLEST_WHISPER))
    base = cast(WhisperScorer, load_model(DEFAULT_ASR))
    ctc = load_model(DEFAULT_CTC)
    verifier = VerifierScorer(cast(WhisperRecognizer, base), verifier_path or DEFAULT_WEIGHTS_PATH)
    if isinstance(protected_model, WhisperScorer) and protected_model.hidden_size == tiny.hidden_size:
        return AuxiliaryModels(primary_whisper=base, secondary_whisper=tiny, ctc=ctc, verifier=verifier)
    return AuxiliaryModels(primary_whisper=tiny, secondary_whisper=base, ctc=ctc, verifier=verifier)
