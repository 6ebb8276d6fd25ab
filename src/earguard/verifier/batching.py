"""Batches of zero-padded waveforms, for training and evaluating the verifier."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from earguard.audio import Audio


def stack_clips(clips: Sequence[Audio], padded_length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the zero-padded waveforms, shape (clips, `padded_length`), and their unpadded lengths in samples."""
    waveforms = np.zeros((len(clips), padded_length), np.float32)
    for waveform, clip in zip(waveforms, clips, strict=True):
        waveform[: len(clip)] = clip
    lengths = torch.tensor([len(clip) for clip in clips], device=device)
    return torch.from_numpy(waveforms).to(device), lengths


def create_length_mask(lengths: Tensor, padded_length: int) -> Tensor:
    """Return a mask of shape (clips, `padded_length`) that is False in the padding."""
    return torch.arange(padded_length, device=lengths.device) < lengths[:, None]
