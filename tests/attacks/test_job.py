import numpy as np

from earguard.attacks.base import UNTARGETED, Budget
from earguard.attacks.job import AttackJob
from tests.attacks.helpers import SHORT_AUDIO


class UnregisteredAttack:
    """An attack that outputs silence."""

    goals = UNTARGETED

    def __init__(self, recognizer, budget):
        pass

    def attempts(self, task, rng):
        yield np.zeros_like(task.carrier)


def test_attack_job_runs_unregistered_attack(deepspeech):
    job = AttackJob(None, "silence", deepspeech.name, Budget(), attack_class=UnregisteredAttack)
    messages = []
    assert job((SHORT_AUDIO, None), messages.append).success
    assert messages == ["step 1"]
