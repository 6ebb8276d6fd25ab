"""The scores that Vosk's decoder receives, as a differentiable function of the waveform."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from earguard.audio import SAMPLE_RATE
from earguard.errors import ModelError
from earguard.recognizers.kaldi.binary_reader import open_kaldi_file
from earguard.recognizers.kaldi.config import (
    ACOUSTIC_MODEL_PATH,
    DECODER_CONFIG_PATH,
    MFCC_CONFIG_PATH,
    parse_options,
    read_options,
)
from earguard.recognizers.kaldi.ivector import IvectorExtractor
from earguard.recognizers.kaldi.mfcc import Mfcc, MfccConfig
from earguard.recognizers.kaldi.nnet3 import FEATURE_NODE, IVECTOR_NODE, InputProvider, read_network
from earguard.recognizers.kaldi.transition_model import read_transition_model

_UNSUPPORTED_FEATURE_PATHS = ("conf/pitch.conf", "am/global_cmvn.stats")
_BLOCK_SAMPLES = SAMPLE_RATE // 5
"""Vosk advances its decoder after each block of this length."""
_SILENCE_WEIGHT = 1e-3
"""The weight of a silent frame in the i-vector statistics."""


@dataclass(frozen=True)
class _DecoderConfig:
    """The options of `model.conf` that affect the scores, with Kaldi's names and defaults."""

    acoustic_scale: float = 0.1
    frame_subsampling_factor: int = 1
    frames_per_chunk: int = 24
    endpoint_silence_phones: str = ""


class AcousticModel:
    """The MFCC config, the i-vector extractor and the network of a Vosk model. It runs on the CPU.

    Raises:
        ModelError: A file is malformed, or the model uses a feature or a component that is not implemented.
    """

    def __init__(self, model_directory: Path) -> None:
        for path in _UNSUPPORTED_FEATURE_PATHS:
            if (model_directory / path).exists():
                raise ModelError(f"Kaldi gradients support only plain MFCC input, but {model_directory} has {path}")
        self._mfcc_config = MfccConfig.load(model_directory / MFCC_CONFIG_PATH)
        self._config = parse_options(_DecoderConfig, read_options(model_directory / DECODER_CONFIG_PATH))
        self._stride = self._config.frame_subsampling_factor
        self._chunk_frames = self._stride * math.ceil(self._config.frames_per_chunk / self._stride)
        silence_phones = self._config.endpoint_silence_phones.replace(",", ":").split(":")
        self.silence_phone_ids = [int(phone) for phone in silence_phones if phone]

        with open_kaldi_file(model_directory / ACOUSTIC_MODEL_PATH) as reader:
            self.transition_model = read_transition_model(reader)
            self.network = read_network(reader)
            for token in ("<LeftContext>", "<RightContext>"):
                reader.expect_token(token)
                reader.read_int()
            reader.expect_token("<Priors>")
            self._log_priors = torch.tensor(reader.read_tensor(), dtype=torch.float32).log()
        has_ivectors = IVECTOR_NODE in self.network.input_names
        self._ivector_extractor = IvectorExtractor(model_directory / "ivector") if has_ivectors else None

    def create_mfcc(self, window_scale: float = 1.0) -> Mfcc:
        """Return the feature extractor, with a window of `window_scale` times the model's frame length."""
        return Mfcc(replace(self._mfcc_config, frame_length=window_scale * self._mfcc_config.frame_length))

    def compute_scores(self, waveforms: Tensor, mfcc: Mfcc, is_silence: Tensor | None = None) -> Tensor:
        """Return the scaled pseudo log-likelihoods, shape (clips, output frames, PDFs).

        They approximate Vosk's, whose i-vectors depend on the decoder's partial hypotheses.

        Args:
            waveforms: Shape (clips, samples).
            mfcc: A result of `create_mfcc`.
            is_silence: Whether the decoder's best path has a silence phone, shape (clips, output frames). Vosk nearly
                excludes those frames from the i-vectors. None treats all frames as speech.
        """
        features = mfcc(waveforms)
        frame_count = features.shape[1]
        output_frames = range(0, frame_count, self._stride)
        inputs: dict[str, InputProvider] = {
            FEATURE_NODE: lambda frames: features.index_select(1, frames.clamp(0, frame_count - 1))
        }
        if self._ivector_extractor is not None:
            if is_silence is None:
                is_silence = torch.zeros(len(waveforms), len(output_frames), dtype=torch.bool)
            weights = self._compute_frame_weights(
                is_silence, mfcc, waveforms.shape[1], self._ivector_extractor.right_context
            )
            ivectors = self._ivector_extractor.compute_ivectors(features, weights)
            inputs[IVECTOR_NODE] = lambda frames: ivectors.index_select(1, self._find_chunks(frames, weights.shape[1]))
        scores = self.network.compute_output(inputs, output_frames)
        if len(self._log_priors):
            scores = scores - self._log_priors
        return self._config.acoustic_scale * scores

    def _compute_frame_weights(self, is_silence: Tensor, mfcc: Mfcc, sample_count: int, splice_frames: int) -> Tensor:
        """Return the weight of each frame in the i-vector of each chunk, shape (clips, chunks, frames).

        A chunk is evaluated after the first block that completes its right context, with an i-vector from all frames
        that have arrived. A frame that the decoder has not reached gets the weight of the last decoded frame.
        """
        frame_count = mfcc.count_frames(sample_count)
        block_ends = [*range(_BLOCK_SAMPLES, sample_count, _BLOCK_SAMPLES), sample_count]
        frames_by_block = torch.tensor([mfcc.count_frames(end) for end in block_ends])
        chunks_by_block = (frames_by_block - self.network.right_context).clamp(min=0) // self._chunk_frames

        # The index len(block_ends) stands for the final call, after the end of the input.
        block_indices = torch.searchsorted(
            chunks_by_block, torch.arange(math.ceil(frame_count / self._chunk_frames)), right=True
        )
        available_counts = torch.cat([frames_by_block - splice_frames, torch.tensor([frame_count])])[block_indices]
        decoded_counts = self._chunk_frames * torch.cat([torch.tensor([0]), chunks_by_block])[block_indices]

        frame_indices = torch.arange(frame_count)
        source_indices = torch.minimum(frame_indices, decoded_counts[:, None] - 1)
        is_downweighted = is_silence[:, source_indices // self._stride] | (source_indices < 0)
        weights = torch.where(is_downweighted, _SILENCE_WEIGHT, 1.0)
        return weights * (frame_indices < available_counts[:, None])

    def _find_chunks(self, frames: Tensor, chunk_count: int) -> Tensor:
        """Return the chunk whose i-vector each input frame uses: the first one that reads the frame's period."""
        period_starts = frames // self._chunk_frames * self._chunk_frames
        return ((period_starts - self.network.right_context) // self._chunk_frames).clamp(0, chunk_count - 1)
