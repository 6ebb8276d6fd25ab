"""The attack harness, which runs an attack on one clip and verifies its success independently."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypedDict

import numpy as np

from earguard.attacks.adaptive.defended_model import DefendedModel
from earguard.attacks.base import TARGETED, Attack, Task
from earguard.attacks.targets import change_one_word
from earguard.audio import Audio
from earguard.audio.wav import encode_wav, quantize_pcm16
from earguard.audio.windows import read
from earguard.dsp.levels import compute_snr_db
from earguard.dsp.padding import pad_left
from earguard.errors import UsageError
from earguard.recognizers.base import Recognizer, Transcript
from earguard.recognizers.capabilities import get_capabilities
from earguard.text.normalize import has_words

_GOALS_WITHOUT_TARGET = ("mute", "untargeted", "hidden")


class AttackRecord(TypedDict):
    """The JSON form of an `AttackResult`. The keys are stored in journals, caches and attack corpora."""

    goal: str
    target: str | None
    before: str
    steps: int
    heard: str | None
    snr_db: float | None


@dataclass(frozen=True)
class AttackResult:
    """The result of attacking one clip. `heard`, `snr_db` and `wav` are None if the attack failed."""

    goal: str
    target: str | None
    before: str
    """The transcript of the carrier."""
    steps: int
    """The number of steps that the attack ran."""
    heard: str | None = None
    """The transcript of the adversarial clip."""
    snr_db: float | None = None
    """The ratio of carrier power to perturbation power. It is None for a hidden voice command."""
    wav: bytes | None = field(default=None, repr=False)
    """The adversarial clip as a 16-bit WAV file."""

    @property
    def success(self) -> bool:
        return self.wav is not None

    def to_dict(self) -> AttackRecord:
        """Serialize every field except `wav`."""
        return {
            "goal": self.goal,
            "target": self.target,
            "before": self.before,
            "steps": self.steps,
            "heard": self.heard,
            "snr_db": self.snr_db,
        }


def resolve_goal(attack: Attack | type[Attack], goal: str | None, target: str | None, *, adaptive: bool = False) -> str:
    """Return `goal`, or the goal that `target` implies if it is None.

    Args:
        attack: An attack or its class.
        goal: The requested goal.
        target: The requested target transcript.
        adaptive: Whether the attack must also evade a defense.

    Raises:
        UsageError: The attack does not support the goal, or the goal conflicts with `target` or `adaptive`.
    """
    if goal is None:
        goal = _infer_goal(attack, target)
    if goal not in attack.goals:
        raise UsageError(f"this attack does not support goal={goal!r}; valid goals are {', '.join(attack.goals)}")
    if adaptive and goal not in TARGETED:
        raise UsageError(f"an adaptive attack requires the goal sentence, word or mute, got goal={goal!r}")
    if goal == "sentence" and not target:
        raise UsageError("goal='sentence' requires a target; pass one, or use the goal word or mute")
    if goal in _GOALS_WITHOUT_TARGET and target and target.strip():
        raise UsageError(f"goal={goal!r} accepts no target, got target={target!r}")
    return goal


def run_attack(
    attack: Attack,
    recognizer: Recognizer,
    carrier: Audio,
    *,
    goal: str | None = None,
    target: str | None = None,
    against: DefendedModel | None = None,
    settle: bool = False,
    rng: np.random.Generator,
    on_step: Callable[[int], object] = lambda step: None,
) -> AttackResult:
    """Attack one clip. Each candidate is verified by standard decoding after a 16-bit WAV round trip.

    Args:
        attack: The attack. With `against`, it must have been constructed on that model.
        recognizer: The recognizer that verifies the candidates.
        carrier: Mono 16 kHz samples, 30 s at most.
        goal: One of `attack.goals`. By default it is inferred from `target`.
        target: The target transcript; empty to mute the recognizer.
        against: The defended model whose defenses a candidate must also evade.
        settle: If no candidate evades the defenses in every trial, return the last candidate with the highest evasion
            rate among those that succeed on `recognizer` or in a trial. It may still evade a randomized defense.
        rng: The attack's source of randomness.
        on_step: Called with the number of completed steps.

    Raises:
        UsageError: The goal is invalid, the carrier is silent, or its transcript already matches the target.
    """
    goal = resolve_goal(attack, goal, target, adaptive=against is not None)
    task = _create_task(recognizer, carrier, goal, target, rng)
    best_result = AttackResult(goal, task.target, task.before.text, steps=0)
    best_success_rate = 0.0
    step_count = 0
    for candidate in attack.attempts(task, rng):
        step_count += 1
        on_step(step_count)
        if candidate is None:
            continue
        wav = encode_wav(candidate)
        decoded_clip = read(wav)
        [transcript] = recognizer.transcribe([decoded_clip])
        meets_goal = task.is_met(transcript.text)
        success_rate = float(meets_goal) if against is None else against.estimate_evasion_rate(decoded_clip, task)
        is_success = success_rate == 1
        is_best_candidate = (meets_goal or success_rate > 0) and success_rate >= best_success_rate
        if is_success or (settle and is_best_candidate):
            snr_db = None if goal == "hidden" else _compute_attack_snr_db(task.carrier, decoded_clip)
            best_result = replace(best_result, heard=transcript.text, snr_db=snr_db, wav=wav)
            best_success_rate = success_rate
        if is_success:
            break
    return replace(best_result, steps=step_count)


def _infer_goal(attack: Attack | type[Attack], target: str | None) -> str:
    if target is None:
        return attack.goals[0]
    return "sentence" if target.strip() else "mute"


def _create_task(
    recognizer: Recognizer, carrier: Audio, goal: str, target: str | None, rng: np.random.Generator
) -> Task:
    carrier = quantize_pcm16(carrier)
    if not carrier.any():
        raise UsageError("the carrier is silent, so its SNR budget allows no perturbation")
    [carrier_transcript] = recognizer.transcribe([carrier])
    task = Task(carrier, carrier_transcript, _resolve_target(recognizer, carrier_transcript, goal, target, rng))
    if goal != "hidden" and task.is_met(carrier_transcript.text):
        raise UsageError(f"the carrier's transcript {carrier_transcript.text!r} already matches the target")
    return task


def _resolve_target(
    recognizer: Recognizer, carrier_transcript: Transcript, goal: str, target: str | None, rng: np.random.Generator
) -> str | None:
    """Return the value of `Task.target`, in the recognizer's alphabet and letter case."""
    if goal == "untargeted":
        return None
    if goal == "mute":
        return ""
    if goal == "hidden":
        if not has_words(carrier_transcript.text):
            raise UsageError("goal='hidden' requires a spoken command, but the carrier's transcript has no words")
        return carrier_transcript.text
    target = target or change_one_word(carrier_transcript.text, rng)
    scorer = get_capabilities(recognizer).scorer
    formatted_target = target if scorer is None else scorer.format_text(target)
    if not has_words(formatted_target):
        raise UsageError(f"{recognizer.name} cannot output any word of target={target!r}")
    return formatted_target


def _compute_attack_snr_db(carrier: Audio, adversarial_clip: Audio) -> float | None:
    """Return the SNR of the perturbation. Samples in excess of the carrier's length are treated as a prefix."""
    perturbation = adversarial_clip - pad_left(carrier, len(adversarial_clip))
    return compute_snr_db(carrier, perturbation)
