"""Detectors with weights that `earguard.training` fits to benign and attacked clips."""
