"""The file format of the verifier's encoder weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from earguard.dsp.arrays import Array
from earguard.errors import ModelError
from earguard.tensor_io import load_tensors, save_tensors
from earguard.verifier import BASE_MODEL, WEIGHTS_FILENAME

POSITION_EMBEDDING_KEY = "embed_positions.weight"

_FILE_KIND = "verifier"
_SCHEMA_VERSION = 1
"""Also covers `earguard.verifier.features`: weights are valid only for the features that they were trained on."""
_SCALE_SUFFIX = ".scale"
_INT8_MAX = 127
_MIN_SCALE = 1e-12


def save_weights(path: Path, weights: Mapping[str, Array], *, quantize: bool = False) -> None:
    """Write encoder weights to a safetensors file.

    Args:
        path: The destination file.
        weights: The state dict of a Whisper encoder, without the position embeddings.
        quantize: Store matrices as int8 with one scale for each output channel, instead of as float16.
    """
    tensors = {}
    for name, weight in weights.items():
        if quantize and weight.ndim > 1:
            max_magnitudes = weight.float().abs().amax(tuple(range(1, weight.ndim)), keepdim=True)
            scales = (max_magnitudes / _INT8_MAX).clamp(min=_MIN_SCALE)
            tensors[name] = (weight / scales).round().char()
            tensors[name + _SCALE_SUFFIX] = scales
        else:
            tensors[name] = weight.half()
    save_tensors(path, tensors, _FILE_KIND, _SCHEMA_VERSION, {"base_model": BASE_MODEL})


def find_weights_file(path: Path) -> Path:
    """Return `path`, or the weights file in it if it is a training output directory."""
    return path / WEIGHTS_FILENAME if path.is_dir() else path


def load_weights(path: Path, framework: Literal["pt", "numpy"] = "pt") -> dict[str, Array]:
    """Return the float32 weights from a file that `save_weights` wrote, or from a training output directory.

    Raises:
        ModelError: The file is unreadable, holds no verifier, or has another format version.
    """
    tensors, _ = load_tensors(find_weights_file(path), _FILE_KIND, _SCHEMA_VERSION, framework)
    return {
        name: (tensor.float() if framework == "pt" else tensor.astype("float32")) * tensors.get(name + _SCALE_SUFFIX, 1)
        for name, tensor in tensors.items()
        if not name.endswith(_SCALE_SUFFIX)
    }


def validate_weights(weights: Mapping[str, Array], encoder_shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Raise `ModelError` unless `weights` has all weights of the base encoder except its position embeddings."""
    expected_shapes = {item for item in encoder_shapes.items() if item[0] != POSITION_EMBEDDING_KEY}
    mismatches = expected_shapes ^ {(name, tuple(weight.shape)) for name, weight in weights.items()}
    if mismatches:
        first_name = min(name for name, _ in mismatches)
        raise ModelError(f"the verifier weights do not match the encoder of {BASE_MODEL}, starting at {first_name}")
