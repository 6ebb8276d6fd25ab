"""Stable `state_dict` keys for modules whose attribute names differ from the names in stored files."""

from collections.abc import Mapping
from functools import partial

from torch import Tensor, nn


def register_stored_names(module: nn.Module, stored_names: Mapping[str, str]) -> None:
    """Make `state_dict` and `load_state_dict` use the stored names, also when a parent module calls them.

    Args:
        module: The module that owns the attributes.
        stored_names: The name in weights files and checkpoints, by attribute name of a parameter, buffer or submodule.
    """
    attribute_names = {stored_name: attribute_name for attribute_name, stored_name in stored_names.items()}
    module.register_state_dict_post_hook(partial(_rename_keys, stored_names))
    module.register_load_state_dict_pre_hook(partial(_rename_keys, attribute_names))


def _rename_keys(
    new_names: Mapping[str, str], module: nn.Module, state: dict[str, Tensor], prefix: str, *hook_arguments: object
) -> None:
    """Replace the first key component after `prefix`, in place and without changing the order of the keys."""
    for key in [key for key in state if key.startswith(prefix)]:
        name, separator, suffix = key.removeprefix(prefix).partition(".")
        state[prefix + new_names.get(name, name) + separator + suffix] = state.pop(key)
