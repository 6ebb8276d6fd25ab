"""A differentiable form of the verifier's decisions, for adaptive attacks."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from earguard.backends.pytorch.device import select_device
from earguard.detectors.witness.alternatives import Edit, find_edits
from earguard.detectors.witness.config import WitnessConfig
from earguard.detectors.witness.language_id import ENGLISH
from earguard.detectors.witness.leads import count_extra_tokens, list_written_forms
from earguard.detectors.witness.support import compute_veto_threshold, is_different_sentence
from earguard.detectors.witness.word_config import ContrastiveTest
from earguard.recognizers.base import Transcript
from earguard.text.critical_words import is_critical_change
from earguard.text.normalize import has_words, split_words
from earguard.text.spoken_form import to_spoken_text
from earguard.verifier.features import pad_waveform
from earguard.verifier.model import PROMPT_LENGTH, Verifier
from earguard.verifier.network import KeyValues, project_encoder_states, run_decoder

_TEXT_LOSS_WEIGHT = 0.3
_HINGE_WEIGHT = 1.5
_HINGE_MARGIN_NATS = 3.0
_CALLS_PER_DECODING = 10
_MAX_EDITS_PER_TEXT = 2


class VerifierLosses(NamedTuple):
    """Scalar losses, in nats."""

    text_nll: Tensor
    """The negative log-likelihood of the whole target."""
    lead: Tensor
    """The highest lead of an alternative. The verifier decodes the target if it is negative."""
    excess_lead: Tensor
    """The highest lead, cost or confidence beyond its threshold. The verifier refuses the target if it is positive."""

    def compute_total(self) -> Tensor:
        """Return the verifier's term in the detector's `AdaptiveLoss`."""
        return _TEXT_LOSS_WEIGHT * self.text_nll + _HINGE_WEIGHT * (self.excess_lead + _HINGE_MARGIN_NATS).relu()


class VerifierObjective:
    """Maps a waveform to its `VerifierLosses`.

    The alternatives are the edits of the target toward the carrier's transcript, and toward the verifier's most
    recent hypothesis that differs from the target. If that hypothesis is a different sentence, or the target is empty,
    its confidence must also fall below the threshold of the veto or of speech detection. The veto also limits
    the target's cost.

    Args:
        verifier: The model under attack.
        target: The transcript to force, in Whisper's letter case.
        carrier_text: The transcript of the benign clip, if it is known.
        test: Provides the thresholds of the edits.
        config: Provides the other thresholds.
    """

    def __init__(
        self,
        verifier: Verifier,
        target: Transcript,
        carrier_text: str | None,
        test: ContrastiveTest,
        config: WitnessConfig,
    ) -> None:
        self._verifier = verifier
        self._target = target
        self._test = test
        self._config = config
        self._words = self._get_spoken_words(target.text)
        self._carrier_edits = [] if carrier_text is None else self._find_edits(carrier_text)
        self._edits = self._carrier_edits
        self._blocking_hypothesis = ""
        self._call_count = 0

    def __call__(self, waveform: Tensor) -> VerifierLosses:
        states = self._verifier.encode(*pad_waveform(waveform.to(self._verifier.whisper.device)))
        if self._call_count % _CALLS_PER_DECODING == 0:
            self._update_hypothesis(states.detach())
        self._call_count += 1

        word_sequences = [self._words, *(edit.apply_to(self._words) for edit in self._edits)]
        form_lists = [list_written_forms(words, self._target.language) for words in word_sequences]
        texts = [self._target.text, *(text for forms in form_lists for text in forms)]
        nll, costs = self._score_texts(
            states, [*texts, self._blocking_hypothesis] if self._blocking_hypothesis else texts
        )
        form_costs = costs[1 : len(texts)].split([len(forms) for forms in form_lists])
        text_costs = torch.stack([cost.min() for cost in form_costs])
        leads = text_costs[0] - text_costs
        if self._edits:
            thresholds = leads.new_tensor([self._compute_threshold(edit) for edit in self._edits])
            lead, excess_lead = leads[1:].max(), (leads[1:] - thresholds).max()
        else:
            lead, excess_lead = leads[0], leads[0] - self._test.critical_threshold
        if self._blocking_hypothesis:
            excess_lead = torch.maximum(excess_lead, self._compute_excess_confidence(nll[-1]))
        if self._blocking_hypothesis and self._words:
            veto_threshold = compute_veto_threshold(self._target.text, self._config.word_verification.support)
            excess_lead = torch.maximum(excess_lead, text_costs[0] - veto_threshold)
        return VerifierLosses(nll[0], lead, excess_lead)

    def _update_hypothesis(self, states: Tensor) -> None:
        whisper = self._verifier.whisper
        target = self._target
        [hypothesis] = whisper.decode_tokens(whisper.decode_greedy(states, [target.language]))
        if hypothesis_edits := self._find_edits(hypothesis):
            self._edits = list(dict.fromkeys([*self._carrier_edits, *hypothesis_edits]))
        support_config = self._config.word_verification.support
        may_veto = target.language == ENGLISH and is_different_sentence(target.text, hypothesis, support_config)
        is_blocking = has_words(hypothesis) and (may_veto or not target.text)
        self._blocking_hypothesis = hypothesis if is_blocking else ""

    def _compute_excess_confidence(self, hypothesis_nll: Tensor) -> Tensor:
        """Return the hypothesis's log-likelihood beyond that at its threshold. Every token counts toward its word."""
        min_confidence = self._config.speech_presence.min_verifier_confidence
        if self._target.text:
            min_confidence = self._config.word_verification.support.min_veto_confidence
        return -hypothesis_nll - len(split_words(self._blocking_hypothesis)) * math.log(min_confidence)

    def _score_texts(self, states: Tensor, texts: list[str]) -> tuple[Tensor, Tensor]:
        """Return each text's negative log-likelihood, and the sum of its tokens' gaps to the highest logit."""
        whisper = self._verifier.whisper
        tokens = whisper.tokenize_texts(texts, [self._target.language] * len(texts))
        cross_attention = [
            KeyValues(*(tensor.expand(len(texts), -1, -1, -1) for tensor in layer))
            for layer in project_encoder_states(whisper.decoder, states)
        ]
        decoder_states = run_decoder(whisper.decoder, cross_attention, tokens[:, :-1])
        logits = whisper.compute_logits(decoder_states[:, PROMPT_LENGTH - 1 :])
        token_logits = logits.gather(2, tokens[:, PROMPT_LENGTH:, None])[..., 0]
        is_scored = tokens[:, PROMPT_LENGTH - 1 : -1] != whisper.end_id
        nll = ((logits.logsumexp(2) - token_logits) * is_scored).sum(1)
        return nll, ((logits.amax(2) - token_logits) * is_scored).sum(1)

    def _get_spoken_words(self, text: str) -> tuple[str, ...]:
        return tuple(to_spoken_text(text, language=self._target.language).words)

    def _find_edits(self, text: str) -> list[Edit]:
        """Return no edit for an empty target, because no contrastive test runs on it."""
        return find_edits(self._words, self._get_spoken_words(text))[:_MAX_EDITS_PER_TEXT] if self._words else []

    def _compute_threshold(self, edit: Edit) -> float:
        is_critical = is_critical_change(self._words, edit.apply_to(self._words), language=self._target.language)
        extra_token_count = count_extra_tokens(self._words[edit.start : edit.stop], self._count_tokens)
        return self._test.compute_threshold(edit.word_count, extra_token_count, is_critical=is_critical)

    def _count_tokens(self, word: str) -> int:
        return len(self._verifier.whisper.tokenizer.encode(f" {word}", add_special_tokens=False))


@cache
def load_verifier(path: Path, device: str | None) -> Verifier:
    """Return the process-wide differentiable verifier with the weights at `path`."""
    return Verifier.load(select_device(device), path)
