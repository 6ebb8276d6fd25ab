"""Editable copies of cached checkpoints."""

import json

from earguard.backends.checkpoint import fetch_checkpoint


def link_checkpoint(name, directory):
    """Fill `directory` with symbolic links to the files of a model."""
    for path in fetch_checkpoint(name).directory.iterdir():
        (directory / path.name).symlink_to(path)


def update_json_file(path, **members):
    """Replace the file, so that the target of a symbolic link is not modified."""
    content = json.loads(path.read_text()) | members
    path.unlink()
    path.write_text(json.dumps(content))
