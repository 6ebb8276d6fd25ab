"""One attack on one recognizer, as a job that any worker can run."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from earguard.attacks import ATTACKS
from earguard.attacks.adaptive.defended_model import DefendedModel, TargetDefense
from earguard.attacks.base import Attack, Budget, UniversalAttack
from earguard.attacks.harness import AttackResult, run_attack
from earguard.audio import Audio
from earguard.jobs.base import Job, ProgressCallback
from earguard.recognizers.base import Recognizer
from earguard.recognizers.resolution import RecognizerReference, get_recognizer_name, resolve_recognizer

MAX_UNIVERSAL_CARRIER_COUNT = 200
"""The number of carriers on which a universal perturbation is fitted."""


@dataclass(frozen=True, eq=False)
class AttackJob(Job):
    """A job that maps a carrier and its target to an `AttackResult`."""

    method: str
    """The attack's name in `ATTACKS`, or only its label if `attack_class` is set."""
    asr: RecognizerReference
    budget: Budget
    _: KW_ONLY
    language: str | None = None
    goal: str | None = None
    seed: int = 0
    impulse_responses: tuple[Audio, ...] = ()
    """Measured room impulse responses, for an over-the-air attack."""
    universal_perturbation: bytes | None = None
    """The output of `UniversalAttack.to_bytes`."""
    defenses: tuple[TargetDefense, ...] = ()
    """The defenses that an adaptive attack must evade."""
    return_best_candidate: bool = False
    """The `settle` argument of `run_attack`."""
    attack_class: type[Attack] | None = None
    """An attack that is not registered. A worker imports it if it is from a module, and otherwise receives its code."""

    def load(self) -> Attack:
        return self._attack

    def __call__(self, item: tuple[Audio, str | None], on_progress: ProgressCallback) -> AttackResult:
        carrier, target = item
        return run_attack(
            self._attack,
            self._recognizer,
            carrier,
            goal=self.goal,
            target=target,
            against=self._defended_model,
            settle=self.return_best_candidate,
            rng=np.random.default_rng(self.seed),
            on_step=lambda step: on_progress(f"step {step}"),
        )

    def fit_perturbation(self, carriers: Sequence[Audio], on_progress: ProgressCallback) -> bytes:
        """Fit a universal attack in this process, and return the value for `universal_perturbation`."""
        attack = cast(UniversalAttack, self._attack)
        rng = np.random.default_rng(self.seed)
        for step, _ in enumerate(attack.fit_perturbation(carriers, rng), start=1):
            on_progress(f"fitting the perturbation, step {step}")
        return attack.to_bytes()

    def serialize_request(self, carriers: Iterable[Audio], target: str | None = None) -> dict[str, Any]:
        """Return, as JSON values, every input that determines the result for `carriers`.

        The dictionary is stored in journals and hashed into cache keys, so its keys must not change.
        """
        request: dict[str, Any] = {
            "method": self.method,
            "asr": get_recognizer_name(self.asr),
            "language": self.language,
            "goal": self.goal,
            "seed": self.seed,
        }
        if self.defenses:
            request["against"] = [str(defense.spec) for defense in self.defenses]
        if self.return_best_candidate:
            request["settle"] = True
        request |= self.budget.to_dict()
        request["clips"] = _compute_digest(carriers)
        request["rooms"] = _compute_digest(self.impulse_responses)
        request["learnt"] = _compute_digest([self.universal_perturbation or b""])
        if self._defended_model is not None:
            request["defences"] = _compute_digest([self._defended_model.serialized_defenses])
        request["target"] = target
        return request

    @cached_property
    def _recognizer(self) -> Recognizer:
        return resolve_recognizer(self.asr, self.device, self.language)

    @cached_property
    def _defended_model(self) -> DefendedModel | None:
        if not self.defenses:
            return None
        return DefendedModel(self._recognizer, self.defenses, self.device, self.seed)

    @cached_property
    def _attack(self) -> Attack:
        victim = self._recognizer if self._defended_model is None else self._defended_model
        create_attack: Callable[..., Attack] = self.attack_class or ATTACKS.load(self.method)
        if self.impulse_responses:
            attack = create_attack(victim, self.budget, self.impulse_responses)
        else:
            attack = create_attack(victim, self.budget)
        if self.universal_perturbation is not None and isinstance(attack, UniversalAttack):
            attack.load_bytes(self.universal_perturbation)
        return attack


def _compute_digest(buffers: Iterable[Audio | bytes]) -> str:
    """Return the SHA-256 of the concatenated SHA-256 digests of `buffers`."""
    digest = hashlib.sha256()
    for buffer in buffers:
        digest.update(hashlib.sha256(bytes(buffer)).digest())
    return digest.hexdigest()
