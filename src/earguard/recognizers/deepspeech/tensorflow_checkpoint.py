"""Conversion of the TensorFlow checkpoints that Mozilla released."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from earguard.errors import ModelError
from earguard.optional_dependencies import import_tensorflow
from earguard.recognizers.deepspeech.model import DeepSpeechModel


@dataclass(frozen=True)
class _CheckpointLayout:
    """The variable names of one release. A template takes the number of a dense layer."""

    release: str
    weight_template: str
    bias_template: str
    lstm_scope: str
    forget_bias: float
    """TensorFlow adds this to the forget gate at run time, so it is not in the checkpoint."""


_LAYOUTS = (
    _CheckpointLayout(
        release="0.4.1",
        weight_template="h{}",
        bias_template="b{}",
        lstm_scope="lstm_fused_cell",
        forget_bias=1.0,
    ),
    _CheckpointLayout(
        release="0.9.3",
        weight_template="layer_{}/weights",
        bias_template="layer_{}/bias",
        lstm_scope="cudnn_lstm/rnn/multi_rnn_cell/cell_0/cudnn_compatible_lstm_cell",
        forget_bias=0.0,
    ),
)
_DENSE_LAYER_NUMBERS = {"dense.0": 1, "dense.1": 2, "dense.2": 3, "dense.3": 5, "letters": 6}
_PYTORCH_GATE_ORDER = [0, 2, 1, 3]
"""TensorFlow's gates are input, cell, forget, output. PyTorch's are input, forget, cell, output."""
_GATE_COUNT = 4
_FORGET_GATE_INDEX = 1


def load_tensorflow_checkpoint(path: Path) -> DeepSpeechModel:
    """Convert a checkpoint of release 0.4.1 or 0.9.3.

    Args:
        path: The directory of the checkpoint, its `.index` file, or the common prefix of its files.

    Raises:
        ModelError: `path` does not identify exactly one readable checkpoint of those releases.
    """
    prefix = _find_checkpoint_prefix(path)
    tensorflow = import_tensorflow("tensorflow", "tensorflow")
    try:
        reader = tensorflow.train.load_checkpoint(str(prefix))
        layout = _detect_layout(reader, prefix)
        weights = _read_weights(reader, layout)
    except (tensorflow.errors.OpError, IndexError) as error:
        raise ModelError(f"cannot read the checkpoint {prefix}: {error}") from error
    return DeepSpeechModel.from_state_dict(weights, layout.release)


def _find_checkpoint_prefix(path: Path) -> Path:
    if path.is_dir():
        index_paths = sorted(path.glob("*.index"))
    elif path.suffix == ".index":
        index_paths = [path]
    else:
        index_paths = [path.with_name(f"{path.name}.index")]
    prefixes = [index_path.with_suffix("") for index_path in index_paths if index_path.exists()]
    if not prefixes:
        raise ModelError(f"{path} is not a TensorFlow checkpoint: there is no .index file")
    if len(prefixes) > 1:
        raise ModelError(f"{path} has several TensorFlow checkpoints; specify one of {', '.join(map(str, prefixes))}")
    return prefixes[0]


def _detect_layout(reader: Any, prefix: Path) -> _CheckpointLayout:
    for layout in _LAYOUTS:
        if reader.has_tensor(f"{layout.lstm_scope}/kernel"):
            return layout
    releases = " or ".join(layout.release for layout in _LAYOUTS)
    raise ModelError(f"{prefix} does not have the variable layout of DeepSpeech {releases}")


def _read_weights(reader: Any, layout: _CheckpointLayout) -> dict[str, Tensor]:
    def read_tensor(name: str) -> Tensor:
        return torch.from_numpy(reader.get_tensor(name))

    lstm_kernel = read_tensor(f"{layout.lstm_scope}/kernel")
    lstm_bias = read_tensor(f"{layout.lstm_scope}/bias")
    weights = _convert_lstm_weights(lstm_kernel, lstm_bias, layout.forget_bias)
    for layer_name, layer_number in _DENSE_LAYER_NUMBERS.items():
        weights[f"{layer_name}.weight"] = read_tensor(layout.weight_template.format(layer_number)).T
        weights[f"{layer_name}.bias"] = read_tensor(layout.bias_template.format(layer_number))
    return weights


def _convert_lstm_weights(kernel: Tensor, bias: Tensor, forget_bias: float) -> dict[str, Tensor]:
    """Convert a kernel of shape (2 * width, 4 * width) and a bias of shape (4 * width,) to `nn.LSTM` parameters."""
    gate_weights = kernel.T.unflatten(0, (_GATE_COUNT, -1))[_PYTORCH_GATE_ORDER]
    input_weight, recurrent_weight = gate_weights.flatten(0, 1).chunk(2, dim=1)
    gate_biases = bias.view(_GATE_COUNT, -1)[_PYTORCH_GATE_ORDER]
    gate_biases[_FORGET_GATE_INDEX] += forget_bias
    return {
        "lstm.weight_ih_l0": input_weight,
        "lstm.weight_hh_l0": recurrent_weight,
        "lstm.bias_ih_l0": gate_biases.flatten(),
        "lstm.bias_hh_l0": torch.zeros_like(bias),
    }
