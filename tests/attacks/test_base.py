import pytest

from earguard.attacks import ATTACKS
from earguard.attacks.base import Budget, accepts_impulse_responses, is_universal_attack, resolve_budget
from earguard.errors import UsageError


@pytest.mark.parametrize(("name", "value"), [("snr_db", 101), ("snr_db", -101), ("snr_db", float("nan")), ("steps", 0)])
def test_budget_rejects_out_of_range_value(name, value):
    with pytest.raises(UsageError, match=f"{name} must be .* got {value}"):
        Budget(**{name: value})


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        pytest.param({}, Budget(-10, 400), id="no_override"),
        pytest.param({"snr_db": 0}, Budget(0, 400), id="zero_snr"),
        pytest.param({"steps": 5}, Budget(-10, 5), id="steps"),
    ],
)
def test_resolve_budget_overrides_class_default(overrides, expected):
    assert resolve_budget(ATTACKS.load("yakura"), **overrides) == expected


def test_resolve_budget_without_class_default():
    class PluginAttack:
        goals = ("untargeted",)

    assert resolve_budget(PluginAttack) == Budget()


def test_accepts_impulse_responses_for_builtin_attacks():
    methods = {method for method in ATTACKS.list_names() if accepts_impulse_responses(ATTACKS.load(method))}
    assert methods == {"robust", "metamorph", "yakura"}


def test_is_universal_attack_for_builtin_attacks():
    methods = {method for method in ATTACKS.list_names() if is_universal_attack(ATTACKS.load(method))}
    assert methods == {"mute-prefix"}
