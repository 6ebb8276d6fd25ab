"""Resolution of a recognizer's optional capabilities, and a base class for wrappers that forward them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_protocol_members

from earguard.audio import Audio
from earguard.errors import ModelError, UsageError
from earguard.recognizers.base import (
    Differentiable,
    Multilingual,
    Recognizer,
    Scorer,
    SupportsAudioPreprocessing,
    SupportsFrameLogits,
    SupportsStepLimit,
    SupportsWindowedLoss,
    SupportsWindowScaling,
    Transcript,
    WhisperScorer,
)

_SCORER_PROTOCOLS = {"whisper": WhisperScorer, "ctc": Scorer}


@dataclass(frozen=True)
class Capabilities:
    """The object that implements each optional protocol, or None where the recognizer lacks it."""

    scorer: Scorer | None = None
    gradients: Differentiable | None = None
    window_scaling: SupportsWindowScaling | None = None
    windowed_loss: SupportsWindowedLoss | None = None
    frame_logits: SupportsFrameLogits | None = None
    multilingual: Multilingual | None = None
    preprocessing: SupportsAudioPreprocessing | None = None
    step_limit: SupportsStepLimit | None = None


class RecognizerWrapper:
    """A recognizer that delegates to another one.

    A subclass overrides `transcribe`, or substitutes a capability with
    `self.capabilities = dataclasses.replace(self.capabilities, gradients=self)`. The other capabilities remain those
    of the wrapped recognizer, so `force_language` returns an unwrapped recognizer unless `multilingual` is substituted.
    """

    def __init__(self, recognizer: Recognizer) -> None:
        self.wrapped = recognizer
        self.name = recognizer.name
        self.fingerprint = recognizer.fingerprint
        self.language = recognizer.language
        self.capabilities = get_capabilities(recognizer)

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        return self.wrapped.transcribe(clips)


def get_capabilities(recognizer: Recognizer) -> Capabilities:
    """Return the capabilities that a wrapper declares, or that an engine implements.

    Raises:
        ModelError: The engine implements only a part of the scorer protocol of its `family`.
    """
    if isinstance(recognizer, RecognizerWrapper):
        return recognizer.capabilities
    return Capabilities(
        scorer=_resolve_scorer(recognizer),
        gradients=recognizer if isinstance(recognizer, Differentiable) else None,
        window_scaling=recognizer if isinstance(recognizer, SupportsWindowScaling) else None,
        windowed_loss=recognizer if isinstance(recognizer, SupportsWindowedLoss) else None,
        frame_logits=recognizer if isinstance(recognizer, SupportsFrameLogits) else None,
        multilingual=recognizer if isinstance(recognizer, Multilingual) else None,
        preprocessing=recognizer if isinstance(recognizer, SupportsAudioPreprocessing) else None,
        step_limit=recognizer if isinstance(recognizer, SupportsStepLimit) else None,
    )


def require_scorer(recognizer: Recognizer, required_by: str) -> Scorer:
    return _require_capability(get_capabilities(recognizer).scorer, recognizer, "score a given text", required_by)


def require_gradients(recognizer: Recognizer, required_by: str) -> Differentiable:
    return _require_capability(get_capabilities(recognizer).gradients, recognizer, "provide gradients", required_by)


def require_window_scaling(recognizer: Recognizer, required_by: str) -> SupportsWindowScaling:
    capability = get_capabilities(recognizer).window_scaling
    return _require_capability(capability, recognizer, "change its analysis window", required_by)


def require_windowed_loss(recognizer: Recognizer, required_by: str) -> SupportsWindowedLoss:
    capability = get_capabilities(recognizer).windowed_loss
    return _require_capability(capability, recognizer, "provide gradients under a scaled analysis window", required_by)


def require_frame_logits(recognizer: Recognizer, required_by: str) -> SupportsFrameLogits:
    capability = get_capabilities(recognizer).frame_logits
    return _require_capability(capability, recognizer, "provide frame logits", required_by)


def force_language(recognizer: Recognizer, language: str) -> Recognizer:
    """Return the recognizer with its language detection replaced by `language`, if it supports that.

    A second decoding pass needs this, because Whisper often detects a different language each time for accented speech.
    """
    multilingual = get_capabilities(recognizer).multilingual
    if recognizer.language is not None or multilingual is None:
        return recognizer
    return multilingual.with_language(language)


def validate_fixed_language(model_language: str, requested_language: str | None, model_name: str) -> str | None:
    """Return `model_language`, or raise `UsageError` if a different language was requested."""
    if requested_language not in (None, model_language):
        raise UsageError(
            f"language={requested_language!r} is not supported: {model_name} outputs only {model_language!r}"
        )
    return model_language


def _resolve_scorer(recognizer: Recognizer) -> Scorer | None:
    """Reject an incomplete scorer, which would otherwise get the much weaker black-box check without notice."""
    family = getattr(recognizer, "family", None)
    protocol = _SCORER_PROTOCOLS.get(str(family))
    if protocol is not None:
        missing_members = sorted(name for name in get_protocol_members(protocol) if not hasattr(recognizer, name))
        if missing_members:
            raise ModelError(
                f"{recognizer.name} has family={family!r} but lacks these members of {protocol.__name__}: "
                f"{', '.join(missing_members)}"
            )
    if not isinstance(recognizer, Scorer):
        return None
    if protocol is None:
        raise ModelError(f"{recognizer.name} has family={family!r}; valid values are {', '.join(_SCORER_PROTOCOLS)}")
    return recognizer


def _require_capability[Capability](
    capability: Capability | None, recognizer: Recognizer, description: str, required_by: str
) -> Capability:
    if capability is None:
        raise UsageError(f"{required_by} requires a recognizer that can {description}; {recognizer.name} cannot")
    return capability
