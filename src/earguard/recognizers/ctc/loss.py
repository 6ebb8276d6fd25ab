"""The differentiable loss of a target transcript under a CTC model."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import ctc_loss

from earguard.errors import LimitError
from earguard.recognizers.base import LossOutput
from earguard.recognizers.ctc.alignment import count_required_frames
from earguard.recognizers.ctc.tokenizer import CtcTokenizer


class CtcLoss:
    """The `LossFunction` of one target. A call raises `LimitError` if the clips are too short for the target."""

    def __init__(self, compute_logits: Callable[[Tensor], Tensor], tokenizer: CtcTokenizer, target_text: str) -> None:
        self._compute_logits = compute_logits
        self._tokenizer = tokenizer
        self._target_words = target_text.split()
        self._labels = tokenizer.encode_target(target_text)
        self._required_frame_count = count_required_frames(self._labels)

    def __call__(self, waveforms: Tensor) -> LossOutput:
        logits = self._compute_logits(waveforms)
        frame_count = logits.shape[1]
        if frame_count < self._required_frame_count:
            raise LimitError(f"the target needs {self._required_frame_count} frames, but the clip has {frame_count}")
        greedy_texts = [self._tokenizer.decode_frames(token_ids) for token_ids in logits.argmax(2).tolist()]
        matches_target = [text.split() == self._target_words for text in greedy_texts]
        nll = self._compute_nll(logits)
        return LossOutput(nll=nll, loss=nll, matches_target=matches_target, logits=logits)

    def _compute_nll(self, logits: Tensor) -> Tensor:
        clip_count, frame_count, _ = logits.shape
        return ctc_loss(
            logits.log_softmax(2).transpose(0, 1),
            targets=torch.tensor(self._labels * clip_count, dtype=torch.long, device=logits.device),
            input_lengths=torch.full([clip_count], frame_count),
            target_lengths=torch.full([clip_count], len(self._labels)),
            blank=self._tokenizer.blank_id,
            reduction="none",
        )
