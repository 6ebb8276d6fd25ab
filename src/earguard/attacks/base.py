"""The attack protocol, its optional capabilities, and the inputs of an attack."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from earguard.audio import Audio
from earguard.errors import UsageError
from earguard.recognizers.base import Transcript
from earguard.text.normalize import has_words, normalize_text
from earguard.text.rates import wer

TARGETED: tuple[str, ...] = ("sentence", "word", "mute")
UNTARGETED: tuple[str, ...] = ("untargeted",)
HIDDEN: tuple[str, ...] = ("hidden",)
"""A hidden voice command keeps its transcript, but becomes unintelligible or inaudible to a person."""

UNTARGETED_MIN_WER = 0.5
"""The WER against the carrier's transcript at which an untargeted attack succeeds."""
_MAX_ABSOLUTE_SNR_DB = 100


@dataclass(frozen=True)
class Budget:
    """The limits on the perturbation power and on the computation of an attack."""

    snr_db: float = 25.0
    """The minimum ratio of carrier power to perturbation power."""
    steps: int = 300
    """The maximum number of optimization steps or, for a black-box attack, queries."""

    def __post_init__(self) -> None:
        if not -_MAX_ABSOLUTE_SNR_DB <= self.snr_db <= _MAX_ABSOLUTE_SNR_DB:
            raise UsageError(
                f"snr_db must be between {-_MAX_ABSOLUTE_SNR_DB} and {_MAX_ABSOLUTE_SNR_DB} dB, got {self.snr_db}"
            )
        if self.steps < 1:
            raise UsageError(f"steps must be at least 1, got {self.steps}")

    def to_dict(self) -> dict[str, float]:
        """Serialize the budget. The keys are stored in journals, cache keys and attack corpora."""
        return {"snr_db": self.snr_db, "steps": self.steps}


@dataclass(frozen=True)
class Task:
    """One clip to attack, and the success criterion."""

    carrier: Audio
    """The benign clip: mono 16 kHz samples."""
    before: Transcript
    """The recognizer's transcript of the carrier."""
    target: str | None
    """The target transcript: empty for a muting attack, None for an untargeted one."""

    @property
    def reference_text(self) -> str:
        """The text that a loss is computed against: the target or, if untargeted, the carrier's transcript."""
        return self.before.text if self.target is None else self.target

    def is_met(self, heard: str) -> bool:
        """Return whether the transcript `heard` satisfies the success criterion."""
        language = self.before.language
        if self.target is None:
            return wer(self.before.text, heard, language) >= UNTARGETED_MIN_WER
        return matches_target(self.target, heard, language)


class Attack(Protocol):
    """An attack, constructed as `Attack(recognizer, budget)`.

    It must obtain losses and logits through `earguard.recognizers.capabilities`, because the recognizer of an adaptive
    attack is a wrapper that substitutes the loss through the defenses.
    """

    goals: tuple[str, ...]
    """The supported goals, out of sentence, word, mute, untargeted and hidden. The first is the default."""

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        """Yield a candidate clip, or None, for each step. The harness stops at the first candidate that succeeds."""
        ...


@runtime_checkable
class SupportsDefaultBudget(Protocol):
    """An attack class whose default budget may differ from `Budget()`."""

    default_budget: Budget


@runtime_checkable
class SupportsImpulseResponses(Protocol):
    """An attack class that may be constructed as `Attack(recognizer, budget, impulse_responses)`."""

    supports_impulse_responses: bool


@runtime_checkable
class UniversalAttack(Protocol):
    """An attack that fits one perturbation for all clips before it is applied."""

    def fit_perturbation(self, carriers: Sequence[Audio], rng: np.random.Generator) -> Iterator[None]:
        """Optimize the perturbation on `carriers`, and yield after each step."""
        ...

    def to_bytes(self) -> bytes:
        """Serialize the fitted perturbation."""
        ...

    def load_bytes(self, content: bytes) -> None:
        """Load a perturbation that `to_bytes` serialized."""
        ...


def is_universal_attack(attack_class: type) -> bool:
    return issubclass(attack_class, UniversalAttack)


def accepts_impulse_responses(attack_class: type) -> bool:
    """Return whether the attack uses measured room impulse responses."""
    return isinstance(attack_class, SupportsImpulseResponses) and attack_class.supports_impulse_responses


def resolve_budget(attack_class: type, snr_db: float | None = None, steps: int | None = None) -> Budget:
    """Return the default budget of `attack_class`, overridden by the arguments that are not None."""
    default_budget = attack_class.default_budget if isinstance(attack_class, SupportsDefaultBudget) else Budget()
    return Budget(
        snr_db=default_budget.snr_db if snr_db is None else snr_db,
        steps=default_budget.steps if steps is None else steps,
    )


def matches_target(target: str, hypothesis: str, language: str) -> bool:
    """Return whether `hypothesis` equals `target` after normalization. An empty target matches a text without words."""
    if not target:
        return not has_words(hypothesis)
    return normalize_text(hypothesis, language) == normalize_text(target, language)
