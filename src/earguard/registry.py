"""Lazy lookup of built-in, plugin and user-defined implementations."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from earguard.errors import ModelError, UsageError
from earguard.optional_dependencies import report_missing_pytorch


@dataclass(frozen=True)
class Registry:
    """A mapping from names to implementations, which are imported on demand.

    Attributes:
        kind: A singular noun, such as "detector". Plugins register in the entry point group `earguard.<kind>s`.
        builtins: The `module:object` target of each built-in name. A plugin cannot override these.
    """

    kind: str
    builtins: Mapping[str, str]

    def list_names(self) -> list[str]:
        """Return the built-in and plugin names, sorted."""
        return sorted(self._collect_targets())

    def load(self, name: str) -> Any:
        """Import and return the object that is registered as `name`.

        Raises:
            UsageError: If `name` is not registered, or requires an extra that is not installed.
        """
        # Finding the plugins reads the metadata of every installed package.
        targets = self.builtins if name in self.builtins else self._collect_targets()
        if name not in targets:
            raise UsageError(f"no {self.kind} is named {name!r}; choose from {', '.join(sorted(targets))}")
        with report_missing_pytorch():
            return resolve_name(targets[name])

    def find_builtin_name(self, implementation: type) -> str | None:
        """Return the name of a built-in class, or None for any other class."""
        class_target = f"{implementation.__module__}:{implementation.__qualname__}"
        return next((name for name, target in self.builtins.items() if target == class_target), None)

    def _collect_targets(self) -> dict[str, str]:
        plugins = entry_points(group=f"earguard.{self.kind}s")
        return {plugin.name: plugin.value for plugin in plugins} | dict(self.builtins)


def import_user_object(target: str) -> Any:
    """Import `target`, given as `module:object`, from `sys.path` or the working directory.

    Raises:
        ModelError: If `target` is malformed or cannot be imported.
    """
    working_directory = os.getcwd()
    # Appended last, so that a file in the working directory cannot shadow an installed library.
    sys.path.append(working_directory)
    try:
        return resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise ModelError(f"cannot import {target!r}, which should be module:object: {error}") from error
    finally:
        # Compared by identity, to keep an equal entry that was already in `sys.path`.
        sys.path[:] = [entry for entry in sys.path if entry is not working_directory]
