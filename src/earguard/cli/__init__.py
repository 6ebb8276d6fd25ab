"""The command-line interface, with one module per command.

Commands import slow dependencies inside their functions, so that `earguard --help` loads neither PyTorch nor NumPy.
Command and flag names are always explicit, because Typer would otherwise derive them from Python identifiers.
"""
