"""Adaptive attacks, which optimize through the defenses of a recognizer."""
