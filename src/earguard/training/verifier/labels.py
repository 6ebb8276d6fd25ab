"""The teacher's outputs for clean crops, and the wrong tokens that the training attack promotes."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from earguard.audio import MAX_SEGMENT_SAMPLES, SAMPLE_RATE
from earguard.text.critical_words import DEFAULT_CRITICAL_WORDS
from earguard.text.verbalize import verbalize_cardinal
from earguard.training.verifier.sampling import CropBatch
from earguard.verifier.model import LANGUAGE_INDEX, PROMPT_LENGTH, BaseWhisper

_TOP_TOKEN_COUNT = 16
_CRITICAL_NUMBERS = (*range(20), *range(20, 101, 10), 1000)
_CRITICAL_SUFFIX = "'t"
_WORD_START_MARKER = "Ġ"
"""The byte-level BPE symbol for a space."""
# The relative probabilities that a position is attacked, by its true token. Scripts without spaces have only subwords.
_SUBWORD_WEIGHT = 0.15
_CRITICAL_WEIGHT = 3.0
_NEIGHBOR_COUNT = 100
_MIN_NEIGHBOR_MARGIN_NATS = 5
"""A token that is closer to the teacher's best one is often an alternative spelling, not an error."""
_MIN_SAMPLING_WEIGHT = 1e-6
_TARGET_KIND_WEIGHTS = {"neighbor": 0.35, "deletion": 0.15, "batch_token": 0.25, "critical": 0.25}


@dataclass(frozen=True)
class Labels:
    """The distillation targets of a batch. Position `i` predicts `tokens[:, i + 1]`."""

    tokens: Tensor
    is_valid: Tensor
    """Shape (clips,). It is False if the teacher's transcript did not end, which indicates a repetition loop."""
    is_scored: Tensor
    """Shape (clips, positions). It is True for the language, the text and the first end token of a valid row."""
    encoder_states: Tensor
    """Truncated to the padded duration of the crops."""
    decoder_states: Tensor
    top_ids: Tensor
    """The most probable tokens, shape (clips, positions, 16)."""
    top_probabilities: Tensor
    """The probabilities of `top_ids`, renormalized."""
    target_positions: Tensor
    """The attacked position of each clip."""
    target_ids: Tensor
    """The wrong token that the attack promotes at that position."""
    target_margins: Tensor
    """The teacher's log-probability of the true token minus that of the wrong one."""


class Labeler:
    """Runs the teacher, so that training requires no transcripts."""

    def __init__(self, teacher: BaseWhisper) -> None:
        self._teacher = teacher
        tokenizer = teacher.tokenizer
        critical_ids = list_critical_token_ids(tokenizer)
        self._critical_ids = torch.tensor(critical_ids, device=teacher.device)

        text_tokens = tokenizer.convert_ids_to_tokens(list(range(teacher.end_id)))
        weights = torch.zeros(teacher.vocabulary_size)
        is_word_start = torch.tensor([token.startswith(_WORD_START_MARKER) for token in text_tokens])
        weights[: teacher.end_id] = torch.where(is_word_start, 1.0, _SUBWORD_WEIGHT)
        weights[teacher.end_id] = 1
        weights[critical_ids] = _CRITICAL_WEIGHT
        self._position_weights_by_token = weights.to(teacher.device)

    @torch.no_grad()
    def label_crops(self, crops: CropBatch) -> Labels:
        """Transcribe the crops, and sample an attack target for each with PyTorch's global generator."""
        teacher = self._teacher
        padded_length = crops.waveforms.shape[1]
        encoder_states = teacher.encode(crops.waveforms, crops.lengths)
        tokens = teacher.decode_greedy(encoder_states, crops.languages, padded_length / SAMPLE_RATE)
        is_valid = tokens[:, -1] == teacher.end_id
        tokens[~is_valid, PROMPT_LENGTH:] = teacher.end_id
        max_token_count = int((tokens != teacher.end_id).sum(1).max())
        tokens = tokens[:, : max_token_count + 1]
        is_scored = (tokens[:, :-1] != teacher.end_id) & is_valid[:, None]
        is_scored[:, LANGUAGE_INDEX : PROMPT_LENGTH - 1] = False

        decoder_states = teacher.compute_decoder_states(encoder_states, tokens)
        logits = teacher.compute_logits(decoder_states)
        top_logits, top_ids = logits.topk(_TOP_TOKEN_COUNT)
        rows = torch.arange(len(tokens), device=teacher.device)
        positions = self._sample_positions(tokens)
        position_logits = logits[rows, positions]
        target_ids = self._sample_target_ids(tokens, positions, position_logits)
        true_ids = tokens[rows, positions + 1]
        state_count = encoder_states.shape[1] * padded_length // MAX_SEGMENT_SAMPLES
        return Labels(
            tokens=tokens,
            is_valid=is_valid,
            is_scored=is_scored,
            encoder_states=encoder_states[:, :state_count].clone(),
            decoder_states=decoder_states,
            top_ids=top_ids,
            top_probabilities=top_logits.softmax(2),
            target_positions=positions,
            target_ids=target_ids,
            target_margins=position_logits[rows, true_ids] - position_logits[rows, target_ids],
        )

    def _sample_positions(self, tokens: Tensor) -> Tensor:
        is_padding = tokens[:, :-1] == self._teacher.end_id
        weights = self._position_weights_by_token[tokens[:, 1:]].masked_fill(is_padding, 0)
        return torch.multinomial(weights, 1)[:, 0]

    def _sample_target_ids(self, tokens: Tensor, positions: Tensor, position_logits: Tensor) -> Tensor:
        end_id = self._teacher.end_id
        row_count, token_count = tokens.shape
        rows = torch.arange(row_count, device=tokens.device)
        neighbor_logits, neighbor_ids = position_logits[:, :end_id].topk(_NEIGHBOR_COUNT)
        is_distinct = neighbor_logits < neighbor_logits[:, :1] - _MIN_NEIGHBOR_MARGIN_NATS
        neighbor_ranks = torch.multinomial(is_distinct.float() + _MIN_SAMPLING_WEIGHT, 1)[:, 0]
        token_counts = torch.bincount(tokens.flatten(), minlength=end_id)[:end_id]
        token_weights = token_counts.sqrt() * self._position_weights_by_token[:end_id] + _MIN_SAMPLING_WEIGHT
        critical_indices = torch.randint(len(self._critical_ids), (row_count,), device=tokens.device)
        candidates = {
            "neighbor": neighbor_ids[rows, neighbor_ranks],
            "deletion": tokens[rows, (positions + 2).clamp(max=token_count - 1)],
            "batch_token": torch.multinomial(token_weights, row_count, replacement=True),
            "critical": self._critical_ids[critical_indices],
        }
        kind_weights = torch.tensor([_TARGET_KIND_WEIGHTS[kind] for kind in candidates], device=tokens.device)
        kinds = torch.multinomial(kind_weights, row_count, replacement=True)
        target_ids = torch.stack(list(candidates.values()))[kinds, rows]
        is_true_token = target_ids == tokens[rows, positions + 1]
        return torch.where(is_true_token, candidates["neighbor"], target_ids)


def list_critical_token_ids(tokenizer: Any) -> list[int]:
    """Return the sorted token IDs of the critical words, numerals and English number words that are a single token.

    The first token of a longer word is usually a prefix of many unrelated words.
    """
    numerals = {str(number) for number in _CRITICAL_NUMBERS}
    number_words = {word for number in _CRITICAL_NUMBERS for word in verbalize_cardinal(number, "en").split()}
    texts = [_CRITICAL_SUFFIX, *(f" {word}" for word in DEFAULT_CRITICAL_WORDS | numerals | number_words)]
    encodings = [tokenizer.encode(text, add_special_tokens=False) for text in texts]
    return sorted(token_ids[0] for token_ids in encodings if len(token_ids) == 1)
