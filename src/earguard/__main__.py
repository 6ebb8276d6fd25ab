"""The entry point of `python -m earguard`."""

from earguard.cli.app import main

main()
