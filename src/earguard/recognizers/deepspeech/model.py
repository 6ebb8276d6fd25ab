"""The DeepSpeech network at any width, and its safetensors file format."""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, hardtanh, pad

from earguard.backends.pytorch.precision import enable_autocast
from earguard.backends.pytorch.state_keys import register_stored_names
from earguard.dsp.mfcc import MFCC_COUNT, compute_psf_mfcc, compute_tensorflow_mfcc
from earguard.errors import ModelError
from earguard.recognizers.ctc.tokenizer import CtcTokenizer
from earguard.tensor_io import load_tensors, save_tensors

TOKENIZER = CtcTokenizer.from_alphabet(" abcdefghijklmnopqrstuvwxyz'")
VOCABULARY_SIZE = TOKENIZER.blank_id + 1
_CONTEXT_FRAMES_PER_SIDE = 9
CONTEXT_WINDOW_FRAMES = 2 * _CONTEXT_FRAMES_PER_SIDE + 1
_MFCC_BY_RELEASE = {"0.4.1": compute_psf_mfcc, "0.9.3": compute_tensorflow_mfcc}
_RELU_CLIP = 20

# These values are stored in weight files.
_FILE_KIND = "deepspeech"
_SCHEMA_VERSION = 1
_RELEASE_KEY = "release"
_STORED_LAYER_NAMES = {"dense": "dense", "lstm": "lstm", "output_layer": "letters"}


class DeepSpeechModel(nn.Module):
    """Three dense layers, a unidirectional LSTM, a fourth dense layer and a linear output layer.

    Args:
        width: The number of units in each hidden layer.
        release: The Mozilla release whose MFCC implementation the model takes: "0.4.1" or "0.9.3".
    """

    def __init__(self, width: int, release: str) -> None:
        super().__init__()
        self.release = release
        input_sizes = (CONTEXT_WINDOW_FRAMES * MFCC_COUNT, width, width, width)
        self.dense = nn.ModuleList(nn.Linear(input_size, width) for input_size in input_sizes)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.output_layer = nn.Linear(width, VOCABULARY_SIZE)
        register_stored_names(self, _STORED_LAYER_NAMES)

    @classmethod
    def load(cls, path: Path) -> Self:
        weights, metadata = load_tensors(path, _FILE_KIND, _SCHEMA_VERSION)
        return cls.from_state_dict(weights, metadata[_RELEASE_KEY])

    @classmethod
    def from_state_dict(cls, weights: dict[str, Tensor], release: str) -> Self:
        """Create a float32 model of the width of `weights`, or raise `ModelError` if their names or shapes differ."""
        try:
            with torch.device("meta"):
                model = cls(len(weights["dense.0.bias"]), release)
            model.load_state_dict({name: weight.float().contiguous() for name, weight in weights.items()}, assign=True)
        except (KeyError, RuntimeError) as error:
            raise ModelError(f"the weights do not match DeepSpeech with the English alphabet: {error}") from error
        return model

    def save(self, path: Path) -> None:
        """Write the weights in float16."""
        weights = {name: weight.half() for name, weight in self.state_dict().items()}
        save_tensors(path, weights, _FILE_KIND, _SCHEMA_VERSION, {_RELEASE_KEY: self.release})

    def forward(self, waveforms: Tensor, window_scale: float = 1.0) -> Tensor:
        """Map waveforms of shape (clips, samples) to logits of shape (clips, frames, vocabulary)."""
        mfccs = _MFCC_BY_RELEASE[self.release](waveforms, window_scale)
        inputs = stack_context_frames(mfccs)
        with enable_autocast(waveforms.device, enabled=waveforms.requires_grad):
            return self.compute_logits(self.embed_frames(inputs)).float()

    def embed_frames(self, inputs: Tensor, dropout_probability: float = 0.0) -> Tensor:
        """Apply the three dense layers before the LSTM to the result of `stack_context_frames`."""
        hidden = inputs
        for layer in self.dense[:3]:
            hidden = _apply_activation(layer(hidden), dropout_probability)
        return hidden

    def compute_logits(self, embeddings: Tensor, dropout_probability: float = 0.0) -> Tensor:
        """Apply the LSTM and the layers after it to the result of `embed_frames`."""
        hidden, _ = self.lstm(embeddings)
        hidden = _apply_activation(self.dense[3](hidden), dropout_probability)
        logits: Tensor = self.output_layer(hidden)
        return logits


def stack_context_frames(mfccs: Tensor) -> Tensor:
    """Concatenate each frame with its neighbors, using zeros beyond the ends of the clip.

    Args:
        mfccs: Shape (clips, frames, coefficients).

    Returns:
        Shape (clips, frames, CONTEXT_WINDOW_FRAMES * coefficients).
    """
    padded = pad(mfccs, (0, 0, _CONTEXT_FRAMES_PER_SIDE, _CONTEXT_FRAMES_PER_SIDE))
    return padded.unfold(1, CONTEXT_WINDOW_FRAMES, 1).transpose(2, 3).flatten(2)


def _apply_activation(hidden: Tensor, dropout_probability: float) -> Tensor:
    """Apply a clipped ReLU, and dropout with one mask per clip. A mask per frame would cost as much as the layer."""
    activations = hardtanh(hidden, 0, _RELU_CLIP)
    if dropout_probability == 0:
        return activations
    return activations * dropout(torch.ones_like(hidden[:, :1]), dropout_probability)
