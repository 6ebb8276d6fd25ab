"""The Python API for experiments: `earguard.attack`, `earguard.benchmark` and their reports."""
