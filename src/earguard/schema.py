"""Version validation for persisted file formats."""

import os

from earguard.errors import EarguardError, UsageError


def check_schema_version(
    path: str | os.PathLike[str],
    actual_version: object,
    expected_version: int,
    error_type: type[EarguardError] = UsageError,
) -> None:
    """Raise `error_type` unless `actual_version`, as read from the file at `path`, equals `expected_version`."""
    if actual_version != expected_version:
        raise error_type(f"{path} has format {actual_version!r}, not {expected_version}; upgrade earguard")
