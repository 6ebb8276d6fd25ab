from collections import Counter

import numpy as np
import pytest
import torch

from earguard.attacks.adaptive.defended_model import DefendedModel, TargetDefense
from earguard.attacks.adaptive.staged import StagedAttack
from earguard.attacks.base import Budget, Task
from earguard.attacks.cw import CarliniWagner
from earguard.detectors.witness.verifier_loss import VerifierLosses
from earguard.dsp.levels import compute_snr_db
from earguard.recognizers.base import Transcript
from tests.attacks.helpers import SHORT_AUDIO, FakeDifferentiableRecognizer
from tests.helpers.audio import CLEAN_AUDIO

TASK = Task(SHORT_AUDIO[:4000], Transcript("he was not", "en"), "he was")
BUDGET = Budget(snr_db=20, steps=20)
RESTART_STEP_COUNT = 3
THRESHOLD_NATS = 4.5
TONE = torch.sin(torch.arange(len(TASK.carrier)) * 0.3)


class FakeWitnessModel(DefendedModel):
    """A model that is its own detector. Its verifier has a constant lead, and a tiny gradient toward `TONE`."""

    def __init__(self, lead):
        super().__init__(FakeDifferentiableRecognizer(matches_target=True), [], device=None, seed=0)
        self._lead = lead
        self.loss_call_counts = Counter()

    def get_witness_detector(self):
        return self

    def create_verifier_objective(self, target, carrier_text):
        def compute_losses(waveform):
            loss = -1e-8 * waveform @ TONE
            return VerifierLosses(loss, loss + self._lead, loss + self._lead - THRESHOLD_NATS)

        return compute_losses

    def create_score_loss(self, target):
        return self._create_counted_loss("full_check")

    def create_early_acceptance_loss(self, target):
        return self._create_counted_loss("early_acceptance")

    def _create_counted_loss(self, name):
        def compute_loss(waveform, logits, rng):
            self.loss_call_counts[name] += 1
            return waveform.square().mean()

        return compute_loss


def list_candidates(attack_class, recognizer):
    return list(attack_class(recognizer, BUDGET).attempts(TASK, np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("lead", "expected_loss", "expected_restart_count"),
    [
        pytest.param(-1, "early_acceptance", 1, id="verifier_decodes_target"),
        pytest.param(2, "full_check", 1, id="first_restart_passes"),
        pytest.param(5, "full_check", 2, id="first_restart_fails"),
    ],
)
def test_staged_attack_selects_strategy(lead, expected_loss, expected_restart_count):
    model = FakeWitnessModel(lead)
    assert len(list_candidates(StagedAttack, model)) == BUDGET.steps
    assert model.loss_call_counts == {expected_loss: BUDGET.steps - expected_restart_count * RESTART_STEP_COUNT}


def test_staged_attack_stops_if_verifier_resists():
    assert list_candidates(StagedAttack, FakeWitnessModel(lead=10)) == [None] * 2 * RESTART_STEP_COUNT


def test_staged_attack_follows_small_verifier_gradient_within_budget():
    perturbation = list_candidates(StagedAttack, FakeWitnessModel(lead=5))[-1] - TASK.carrier
    assert np.corrcoef(perturbation, TONE)[0, 1] > 0.5
    assert compute_snr_db(TASK.carrier, perturbation) >= BUDGET.snr_db - 1e-3


def test_staged_attack_without_verifier_equals_cw():
    recognizer = FakeDifferentiableRecognizer(matches_target=True)
    np.testing.assert_array_equal(list_candidates(StagedAttack, recognizer), list_candidates(CarliniWagner, recognizer))


def test_verifier_objective_contradicts_only_false_target(whisper_tiny):
    detector = DefendedModel(whisper_tiny, [TargetDefense("witness")], device=None, seed=0).get_witness_detector()
    [transcript] = whisper_tiny.transcribe([CLEAN_AUDIO])
    false_text = transcript.text.replace(" not", "")
    waveform = torch.tensor(CLEAN_AUDIO, requires_grad=True)

    false_losses = detector.create_verifier_objective(Transcript(false_text, "en"), transcript.text)(waveform)
    true_losses = detector.create_verifier_objective(transcript, false_text)(waveform)
    [gradient] = torch.autograd.grad(false_losses.excess_lead, waveform)

    assert false_losses.excess_lead > 0
    assert true_losses.excess_lead < 0
    assert gradient.norm() > 0


@pytest.mark.parametrize("target_text", ["Open the front door.", ""], ids=["sentence", "mute"])
def test_verifier_objective_includes_confident_hypothesis(whisper_tiny, target_text):
    detector = DefendedModel(whisper_tiny, [TargetDefense("witness")], device=None, seed=0).get_witness_detector()
    waveform = torch.tensor(CLEAN_AUDIO, requires_grad=True)
    losses = detector.create_verifier_objective(Transcript(target_text, "en"))(waveform)
    [gradient] = torch.autograd.grad(losses.excess_lead, waveform)
    assert losses.excess_lead > 0
    assert gradient.norm() > 0
