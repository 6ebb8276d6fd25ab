"""Kaldi's config files, and the paths of a Vosk model directory. This module does not import PyTorch."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from earguard.errors import ModelError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

ACOUSTIC_MODEL_PATH = Path("am/final.mdl")
MFCC_CONFIG_PATH = Path("conf/mfcc.conf")
DECODER_CONFIG_PATH = Path("conf/model.conf")
DEFAULT_FRAME_LENGTH_MS = 25.0

_TRUE_VALUES = ("", "true", "t", "1")


def read_options(path: Path) -> dict[str, str]:
    """Return the last value of each `--name=value` line. Hyphens and periods in a name become underscores."""
    try:
        lines = path.read_text(errors="replace").splitlines()
    except OSError as error:
        raise ModelError(f"cannot open {path}: {error.strerror}") from error
    options = {}
    for line in lines:
        name, _, value = line.partition("#")[0].strip().partition("=")
        if name.startswith("--"):
            options[name.removeprefix("--").lower().replace("-", "_").replace(".", "_")] = value.strip()
    return options


def parse_options[Config: DataclassInstance](config_class: type[Config], options: Mapping[str, str]) -> Config:
    """Set the fields of `config_class` that `options` names. Each value gets the type of its field's default."""
    values: dict[str, Any] = {}
    for field in fields(config_class):
        text = options.get(field.name)
        if text is None:
            continue
        value_type: type = type(field.default)
        try:
            values[field.name] = text.lower() in _TRUE_VALUES if value_type is bool else value_type(text)
        except ValueError as error:
            raise ModelError(
                f"the Kaldi option {field.name} must have the type {value_type.__name__}, got {text!r}"
            ) from error
    return config_class(**values)
