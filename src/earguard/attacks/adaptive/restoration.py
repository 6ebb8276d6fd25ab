"""An adaptive attack on the transcript that a detector restores."""

from earguard.attacks.adaptive.defended_model import DefendedModel
from earguard.attacks.base import Task
from earguard.attacks.cw import CarliniWagner
from earguard.errors import UsageError
from earguard.recognizers.base import LossFunction, Transcript


class RestorationAttack(CarliniWagner):
    """An attack that makes a detector flag the correct transcript, and restore the target instead.

    It is `cw` with two targets: the carrier's transcript for the recognizer, and the attacker's for the detectors.
    """

    goals = ("sentence", "word")

    def create_task_loss(self, task: Task) -> LossFunction:
        if not isinstance(self.recognizer, DefendedModel):
            raise UsageError("the attack restoration requires a detector in --against")
        target = Transcript(task.reference_text, task.before.language)
        return self.recognizer.combine_losses(task.before, self.recognizer.create_adaptive_losses(target))
