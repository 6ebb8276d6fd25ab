"""Saving and restoring the state of a training run, in one safetensors file."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from earguard.errors import UsageError
from earguard.tensor_io import load_tensors, save_tensors

type Stateful = Module | Optimizer

_FILE_KIND = "checkpoint"
_SCHEMA_VERSION = 1


def save_checkpoint(
    path: Path, components: Mapping[str, Stateful], settings: Mapping[str, Any], completed_step_count: int
) -> None:
    """Write the state of each component under the keys `COMPONENT/KEY`."""
    tensors = {
        f"{name}/{key}": tensor
        for name, component in components.items()
        for key, tensor in _flatten_state(component).items()
    }
    metadata = {"settings": dict(settings), "steps_done": completed_step_count}
    save_tensors(path, tensors, _FILE_KIND, _SCHEMA_VERSION, metadata)


def load_checkpoint(path: Path, components: Mapping[str, Stateful], settings: Mapping[str, Any]) -> int:
    """Restore the state of each component, and return the number of completed steps.

    Raises:
        UsageError: The checkpoint was written with different `settings`.
    """
    tensors, metadata = load_tensors(path, _FILE_KIND, _SCHEMA_VERSION)
    changed_keys = [key for key, value in settings.items() if metadata["settings"].get(key) != value]
    if changed_keys:
        raise UsageError(
            f"{path} is from a run with different settings ({', '.join(changed_keys)}); choose another --out"
        )
    for name, component in components.items():
        prefix = f"{name}/"
        state = {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
        _restore_state(component, state)
    return int(metadata["steps_done"])


def _flatten_state(component: Stateful) -> dict[str, Tensor]:
    """Return the state tensors. The keys of an optimizer have the form `PARAMETER_INDEX/KEY`."""
    if isinstance(component, Module):
        return component.state_dict()
    return {
        f"{parameter_index}/{key}": tensor
        for parameter_index, parameter_state in component.state_dict()["state"].items()
        for key, tensor in parameter_state.items()
    }


def _restore_state(component: Stateful, tensors: dict[str, Tensor]) -> None:
    if isinstance(component, Module):
        component.load_state_dict(tensors)
        return
    optimizer_state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for flat_key, tensor in tensors.items():
        parameter_index, _, key = flat_key.partition("/")
        optimizer_state[int(parameter_index)][key] = tensor
    component.load_state_dict({**component.state_dict(), "state": optimizer_state})
