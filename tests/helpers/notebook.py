"""Definitions without a source file, like those of a notebook."""

from itertools import count

_cell_numbers = count()


def run_cell(code, variables=None):
    """Run `code` under a new file name in a module that cannot be imported, and return its variables."""
    variables = {"__name__": "notebook_main"} if variables is None else variables
    exec(compile(code, f"<cell {next(_cell_numbers)}>", "exec"), variables)
    return variables
