"""Greedy decoding for Whisper, with speculative decoding from a draft transcript."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earguard.backends.whisper_network import DecoderKvCache, EncoderState, WhisperBackend
from earguard.recognizers.whisper.tokenizer import WhisperTokenizer

_MAX_SPECULATIVE_TOKENS = 6
_MAX_INITIAL_SPECULATIVE_TOKENS = 16


class DecodingResult(NamedTuple):
    token_ids: list[int]
    """The decoded tokens, without the end-of-text token."""
    logits: NDArray[np.float32]
    """Shape (steps, vocabulary), after token suppression. It includes the step that ended the text."""


def run_greedy_decoding(
    backend: WhisperBackend,
    tokenizer: WhisperTokenizer,
    encoder_state: EncoderState,
    language: str,
    max_token_count: int,
    draft_ids: Sequence[int] = (),
) -> DecodingResult:
    """Select the most probable token at each step, until the end of the text or `max_token_count`.

    Where the output follows `draft_ids`, one decoder pass verifies several tokens. The draft affects only the speed.
    """
    kv_cache = DecoderKvCache()
    input_ids = tokenizer.build_prompt(language)
    token_ids: list[int] = []
    step_logits: list[NDArray[np.float32]] = []
    while len(token_ids) < max_token_count:
        remaining_count = max_token_count - len(token_ids)
        proposed_ids = _propose_tokens(draft_ids, token_ids)[: remaining_count - 1]
        logits = backend.decode(encoder_state, input_ids + proposed_ids, kv_cache, len(proposed_ids) + 1)
        logits = tokenizer.suppress_tokens(logits, starts_text=not token_ids)
        for index, token_logits in enumerate(logits):
            token_id = int(token_logits.argmax())
            step_logits.append(token_logits)
            if token_id == tokenizer.end_token_id:
                return DecodingResult(token_ids, np.stack(step_logits))
            token_ids.append(token_id)
            if index == len(proposed_ids) or token_id != proposed_ids[index]:
                kv_cache.discard_tokens(len(proposed_ids) - index)
                break
        input_ids = token_ids[-1:]
    return DecodingResult(token_ids, np.stack(step_logits))


def _propose_tokens(draft_ids: Sequence[int], token_ids: list[int]) -> list[int]:
    """Return the draft tokens after the occurrence of the last decoded token that is nearest to its position."""
    if not token_ids:
        return list(draft_ids[:_MAX_INITIAL_SPECULATIVE_TOKENS])
    offsets = [index + 1 for index, draft_id in enumerate(draft_ids) if draft_id == token_ids[-1]]
    if not offsets:
        return []
    start = min(offsets, key=lambda offset: abs(offset - len(token_ids)))
    return list(draft_ids[start : start + _MAX_SPECULATIVE_TOKENS])
