"""Resolution of an attack that is given as a name, a class, an instance or a function."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, partialmethod
from itertools import islice
from typing import Any, Self

import numpy as np

from earguard.attacks import ATTACKS
from earguard.attacks.base import (
    HIDDEN,
    TARGETED,
    UNTARGETED,
    Attack,
    Budget,
    Task,
    accepts_impulse_responses,
    is_universal_attack,
    resolve_budget,
)
from earguard.audio import Audio
from earguard.errors import ModelError, UsageError
from earguard.function_binding import bind_by_name
from earguard.object_digest import compute_object_digest, get_object_name
from earguard.recognizers.base import Recognizer

type AttackLike = str | AttackSpec | Attack | Callable[..., Any]
"""A registered name, a class, a `functools.partial` of a class, an instance, or a function of a `Task`."""


@dataclass(frozen=True)
class AttackSpec:
    """An attack class, and its identity in cache keys."""

    name: str
    attack_class: type[Attack]
    digest: str | None = None
    """A digest of the user's code and data, or None for a registered attack."""
    is_instance: bool = False
    """Whether the attack was already constructed, so that it ignores the recognizer and the budget of a run."""

    @classmethod
    def parse(cls, method: AttackLike) -> Self:
        """Resolve any form of an attack.

        Raises:
            UsageError: The name is not registered, or the object is not an attack.
        """
        if isinstance(method, cls):
            return method
        if isinstance(method, str):
            return cls(method, ATTACKS.load(method))
        return cls(
            get_object_name(method),
            _create_attack_class(method),
            compute_object_digest(method),
            is_instance=_is_attack(method) and not isinstance(method, type),
        )

    def __str__(self) -> str:
        return self.name if self.digest is None else f"{self.name}@{self.digest}"

    def resolve_budget(self, snr_db: float | None, steps: int | None, *, is_adaptive: bool) -> Budget:
        """Return the budget of a run, or raise `UsageError` if an instance would ignore a setting of that run."""
        if self.is_instance and (is_adaptive or snr_db is not None or steps is not None):
            raise UsageError(
                f"an instance of {self.name} already has its recognizer and budget, so it accepts none of against, "
                "snr_db and steps; pass its class, or a functools.partial of its class"
            )
        return resolve_budget(self.attack_class, snr_db, steps)

    def validate_inputs(self, *, has_prefix: bool, has_impulse_responses: bool) -> None:
        """Raise `UsageError` if the attack would ignore a saved prefix or measured room impulse responses."""
        if has_prefix and not is_universal_attack(self.attack_class):
            raise UsageError(f"the attack {self.name} does not support --prefix")
        if has_impulse_responses and not accepts_impulse_responses(self.attack_class):
            raise UsageError(f"the attack {self.name} does not support --rooms")


def _is_attack(value: object) -> bool:
    return hasattr(value, "goals") and hasattr(value, "attempts")


def _create_attack_class(method: Any) -> type[Attack]:
    if isinstance(method, partial) and isinstance(method.func, type):
        if method.args:
            raise UsageError(f"the partial of {get_object_name(method)} may bind only keyword arguments")
        base_class = _create_attack_class(method.func)
        initializer = partialmethod(base_class.__init__, **method.keywords)
        return type(base_class.__name__, (base_class,), {"__init__": initializer})
    if _is_attack(method):
        return method if isinstance(method, type) else _wrap_instance(method)
    if callable(method) and not isinstance(method, type):
        return _wrap_function(method)
    raise UsageError(
        f"{get_object_name(method)} is not an attack; expected a name, a function, or a class or instance with "
        "goals and attempts"
    )


def _wrap_instance(instance: Attack) -> type[Attack]:
    class InstanceAttack:
        goals = instance.goals

        def __init__(self, recognizer: Recognizer, budget: Budget) -> None:
            pass

        def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
            return instance.attempts(task, rng)

    return InstanceAttack


def _wrap_function(function: Callable[..., Any]) -> type[Attack]:
    """Adapt `function(task, recognizer, budget, rng)`, which returns one candidate clip or yields one for each step."""
    create_candidates = bind_by_name(function, ("recognizer", "budget", "rng"))

    class FunctionAttack:
        goals = UNTARGETED + TARGETED + HIDDEN

        def __init__(self, recognizer: Recognizer, budget: Budget) -> None:
            self._recognizer = recognizer
            self._budget = budget

        def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
            # The harness measures the SNR against `task.carrier`, so the function may modify only a copy.
            task_copy = replace(task, carrier=task.carrier.copy())
            output = create_candidates(task_copy, recognizer=self._recognizer, budget=self._budget, rng=rng)
            candidates = output if isinstance(output, Iterator) else [output]
            for candidate in islice(candidates, self._budget.steps):
                yield None if candidate is None else _convert_candidate(candidate, get_object_name(function))

    return FunctionAttack


def _convert_candidate(candidate: Any, attack_name: str) -> Audio:
    if np.ndim(candidate) != 1:
        raise ModelError(
            f"the attack {attack_name} produced {type(candidate).__name__} of shape {np.shape(candidate)}; "
            "expected shape (samples,)"
        )
    return np.asarray(candidate, np.float32)
