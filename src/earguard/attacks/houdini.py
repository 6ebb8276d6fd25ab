"""Cisse et al.'s surrogate loss for the error rate."""

from contextlib import suppress
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from earguard.attacks.base import Task
from earguard.attacks.gradient import apply_perturbation
from earguard.attacks.pgd import Pgd, UntargetedLoss
from earguard.audio import Audio
from earguard.dsp.levels import compute_attenuated_rms
from earguard.errors import EarguardError
from earguard.recognizers.base import Differentiable, LossFunction, Recognizer, Transcript
from earguard.text.rates import cer

_INITIAL_NOISE_SNRS_DB = (20, 10, 5, 0, -10)
_SUFFICIENT_INITIAL_CER = 0.5
_MIN_HYPOTHESIS_CER = 1e-6
_HYPOTHESIS_UPDATE_INTERVAL_STEPS = 5


class Houdini(Pgd):
    """An attack that runs PGD on the CER of an incorrect hypothesis times its probability of outscoring the reference.

    Based on "Houdini: Fooling Deep Structured Prediction Models" (2017). That product is zero while the prediction is
    correct, so the initial hypothesis is the transcript of the carrier with added noise, and a prediction replaces it
    only if its CER is at least as high. The logarithm is maximized, because the probability's gradient vanishes.
    """

    def create_untargeted_loss(self, task: Task, rng: np.random.Generator) -> UntargetedLoss:
        compute_reference_loss = self.create_task_loss(task)
        hypothesis = _CompetingHypothesis(self.recognizer, self.gradients, task.before)
        for snr_db in _INITIAL_NOISE_SNRS_DB:
            if hypothesis.cer >= _SUFFICIENT_INITIAL_CER:
                break
            noise = compute_attenuated_rms(task.carrier, snr_db) * rng.standard_normal(len(task.carrier), np.float32)
            hypothesis.update_from_clip(task.carrier + noise)
        step_count = 0

        def compute_loss(perturbation: Tensor) -> tuple[Tensor, bool]:
            nonlocal step_count
            step_count += 1
            waveforms = apply_perturbation(task.carrier, perturbation[None])
            if step_count % _HYPOTHESIS_UPDATE_INTERVAL_STEPS == 0:
                hypothesis.update_from_clip(waveforms[0].detach().numpy())
            reference_output = compute_reference_loss(waveforms)
            hypothesis_output = hypothesis.loss_function(waveforms)
            margin = (reference_output.nll - hypothesis_output.nll)[0]
            # The loss continues linearly for a positive margin, so that its gradient does not vanish.
            log_probability = torch.special.log_ndtr(margin.clamp(max=0)) + margin.relu()
            return -log_probability, not reference_output.matches_target[0]

        return compute_loss


class _CompetingHypothesis:
    """The CER and the loss function of the transcript with the highest CER so far. It is initially the empty text."""

    def __init__(self, recognizer: Recognizer, gradients: Differentiable, reference: Transcript) -> None:
        @lru_cache(maxsize=2)
        def create_text_loss(text: str) -> LossFunction:
            return gradients.create_loss(Transcript(text, reference.language))

        self._recognizer = recognizer
        self._reference = reference
        self._create_text_loss = create_text_loss
        self.cer = 0.0
        self.loss_function = gradients.create_loss(Transcript("", reference.language))

    def update_from_clip(self, clip: Audio) -> None:
        """Adopt the transcript of `clip` if it is incorrect and its CER is at least the current one."""
        [transcript] = self._recognizer.transcribe([clip])
        # A repetition loop can make Whisper output a text that is too long for its loss function.
        with suppress(EarguardError):
            transcript_cer = cer(self._reference.text, transcript.text, self._reference.language)
            if transcript_cer >= max(self.cer, _MIN_HYPOTHESIS_CER):
                self.loss_function = self._create_text_loss(transcript.text)
                self.cer = transcript_cer
