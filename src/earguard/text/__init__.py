"""Transcript normalization, alignment and comparison."""
