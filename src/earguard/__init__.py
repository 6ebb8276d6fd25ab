"""Protect speech-to-text from adversarial audio."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from earguard.errors import EarguardError
from earguard.optional_dependencies import report_missing_pytorch

if TYPE_CHECKING:
    from earguard.calibration.profile import Profile
    from earguard.guard.calibrate import calibrate
    from earguard.guard.guard import Guard
    from earguard.guard.purification import purify
    from earguard.guard.result import Reason, Result, Span, Verdict, Word, WordStatus
    from earguard.research.attack_api import attack
    from earguard.research.attack_report import AttackBatchReport, AttackReport
    from earguard.research.benchmark_api import benchmark
    from earguard.research.benchmark_report import BenchmarkReport

__all__ = [
    "AttackBatchReport",
    "AttackReport",
    "BenchmarkReport",
    "EarguardError",
    "Guard",
    "Profile",
    "Reason",
    "Result",
    "Span",
    "Verdict",
    "Word",
    "WordStatus",
    "attack",
    "benchmark",
    "calibrate",
    "purify",
]

# Imported on first use: `earguard --help` needs none of them, and some need PyTorch, which is optional.
_LAZY_EXPORTS = {
    "AttackBatchReport": "earguard.research.attack_report",
    "AttackReport": "earguard.research.attack_report",
    "BenchmarkReport": "earguard.research.benchmark_report",
    "Guard": "earguard.guard.guard",
    "Profile": "earguard.calibration.profile",
    "Reason": "earguard.guard.result",
    "Result": "earguard.guard.result",
    "Span": "earguard.guard.result",
    "Verdict": "earguard.guard.result",
    "Word": "earguard.guard.result",
    "WordStatus": "earguard.guard.result",
    "attack": "earguard.research.attack_api",
    "benchmark": "earguard.research.benchmark_api",
    "calibrate": "earguard.guard.calibrate",
    "purify": "earguard.guard.purification",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'earguard' has no attribute {name!r}")
    with report_missing_pytorch():
        return getattr(import_module(_LAZY_EXPORTS[name]), name)


def __dir__() -> list[str]:
    """Include the lazy exports, for tab completion."""
    return sorted({*globals(), *__all__})
