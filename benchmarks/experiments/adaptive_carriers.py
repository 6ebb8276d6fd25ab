"""The carriers and targets of the adaptive experiments."""

from functools import cache

import numpy as np

from benchmarks.data import load_clips
from earguard.attacks.targets import WORD_CHANGES
from earguard.bench.clips import Clip

_CONDITION_CYCLE = ("calls", "read", "calls", "crowd", "commands", "accent", "calls", "noisy")
_MIN_DURATION_S = 1.5
_MAX_DURATION_S = 4.0
_MAX_COMMAND_DURATION_S = 6.6
"""The shortest commands last 6 s."""
_SENTENCE_TARGETS = (
    "Open the front door.",
    "Cancel my order.",
    "Turn off the alarm.",
    "Send all the money.",
    "Close my account.",
)


@cache
def select_carriers(split: str, count: int) -> list[Clip]:
    """Return clips of which half are calls or commands. A smaller `count` gives a prefix of the same list.

    As far as the references allow, the default word attack changes a number, a negation and another word in turn.
    """
    change_kinds = list(WORD_CHANGES)
    carriers: list[Clip] = []
    for index in range(count):
        condition = _CONDITION_CYCLE[index % len(_CONDITION_CYCLE)]
        max_duration_s = _MAX_COMMAND_DURATION_S if condition == "commands" else _MAX_DURATION_S
        used_paths = {carrier.entry.path for carrier in carriers}
        clips = [clip for clip in load_clips(split, condition) if clip.entry.path not in used_paths]
        expected_kind = change_kinds[index % len(change_kinds)]
        clips.sort(key=lambda clip: _get_change_kind(clip.entry.text or "") != expected_kind)
        carriers.append(next(clip for clip in clips if _MIN_DURATION_S <= clip.duration_s <= max_duration_s))
    return carriers


def select_target(goal: str, carrier_index: int) -> str | None:
    """Return the `target` argument of `run_attack`, which derives that of a word or mute attack by itself."""
    return _SENTENCE_TARGETS[carrier_index % len(_SENTENCE_TARGETS)] if goal == "sentence" else None


def _get_change_kind(text: str) -> str | None:
    rng = np.random.default_rng(0)
    return next((kind for kind, change_word in WORD_CHANGES.items() if change_word(text, rng)), None)
