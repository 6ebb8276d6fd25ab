"""Parallel, resumable execution of a job over many items, on local processes or on Ray."""
