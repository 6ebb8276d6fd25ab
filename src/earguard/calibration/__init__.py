"""Calibration profiles, which convert a detector's scores to p-values."""

DEFAULT_FALSE_POSITIVE_RATE = 0.01
