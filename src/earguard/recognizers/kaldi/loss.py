"""The differentiable loss of a target transcript under a Kaldi model."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from earguard.audio import Audio
from earguard.recognizers.base import LossOutput, Transcript
from earguard.recognizers.kaldi.acoustic_model import AcousticModel
from earguard.recognizers.kaldi.decoding_graph import DecodingGraph

_TEMPERATURE = 0.25
"""The scores of a chain model are flat. At a temperature of 1, most of the gradient goes to frames that already win."""
_REJECTION_LOSS_RATIO = 0.85
_LOSS_LIMIT_GROWTH_PER_CALL = 1.02


class DifferentiableModel:
    """The acoustic model and the decoding graph of a Vosk model directory."""

    def __init__(self, model_directory: Path) -> None:
        self.acoustic_model = AcousticModel(model_directory)
        self.graph = DecodingGraph(model_directory / "graph", self.acoustic_model.transition_model)


class AlignmentLoss:
    """The `LossFunction` of one target: the frame-level cross-entropy against its forced alignment.

    Each call realigns the target. The i-vectors depend on which frames are silent, and take that from the alignment
    of the previous call. `matches_target` is True only if `decode_clip` outputs the target. Decoding costs several
    gradient steps, so after a mismatch it is skipped until the loss has fallen by 15%, or for about 8 calls.

    Args:
        model: The model to differentiate.
        target: The transcript to force.
        window_scale: The MFCC window length relative to the model's.
        decode_clip: The real decoder, with the same window.

    Raises:
        UsageError: The model cannot output `target`.
    """

    def __init__(
        self, model: DifferentiableModel, target: Transcript, window_scale: float, decode_clip: Callable[[Audio], str]
    ) -> None:
        self._acoustic_model = model.acoustic_model
        self._mfcc = model.acoustic_model.create_mfcc(window_scale)
        self._target_words = model.graph.tokenize_text(target.text, target.language)
        self._alignment_graph = model.graph.compile_alignment_graph(self._target_words)
        self._decode_clip = decode_clip
        self._batch_shape = torch.Size()
        self._is_silence: Tensor | None = None
        self._loss_limits = np.zeros(0)

    def __call__(self, waveforms: Tensor) -> LossOutput:
        """Raise `LimitError` if the clips are too short for the target."""
        waveforms = waveforms.cpu()
        if waveforms.shape != self._batch_shape:
            self._batch_shape = waveforms.shape
            self._is_silence = None
            self._loss_limits = np.full(len(waveforms), np.inf)
        scores = self._acoustic_model.compute_scores(waveforms, self._mfcc, self._is_silence)
        alignment = self._alignment_graph.align_frames(scores.detach().numpy())
        self._is_silence = torch.from_numpy(np.isin(alignment.phone_ids, self._acoustic_model.silence_phone_ids))

        log_posteriors = (scores / _TEMPERATURE).log_softmax(2)
        loss = -_TEMPERATURE * log_posteriors.gather(2, torch.from_numpy(alignment.pdf_ids)[..., None]).sum((1, 2))
        matches_target = self._verify_matches(waveforms.detach(), loss.tolist())
        return LossOutput(nll=loss, loss=loss, matches_target=matches_target, logits=scores)

    def _verify_matches(self, waveforms: Tensor, losses: list[float]) -> list[bool]:
        """Decode each clip whose loss is within the limit of its row, and update the limits."""
        self._loss_limits *= _LOSS_LIMIT_GROWTH_PER_CALL
        matches = [False] * len(losses)
        for index, loss in enumerate(losses):
            if loss <= self._loss_limits[index]:
                matches[index] = self._decode_clip(waveforms[index].numpy()).split() == self._target_words
                self._loss_limits[index] = np.inf if matches[index] else _REJECTION_LOSS_RATIO * loss
        return matches
