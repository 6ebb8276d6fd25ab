"""The benchmark runner, which compares defenses against attacks on any recognizer."""

from pathlib import Path

DEFAULT_CONFIG_PATH = Path(__file__).parent / "quick" / "quick.toml"
"""The small benchmark that ships with its clips."""
