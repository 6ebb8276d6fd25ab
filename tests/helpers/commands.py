"""Helpers that run the CLI and attacks."""

import json
import sys

import numpy as np

from earguard.attacks import ATTACKS
from earguard.attacks.base import Budget
from earguard.attacks.harness import run_attack
from tests.helpers.audio import CLEAN_AUDIO

CLI_COMMAND = [sys.executable, "-m", "earguard"]


def attack_clip(method, recognizer, clip=CLEAN_AUDIO, snr_db=20, steps=100, **goal):
    attack = ATTACKS.load(method)(recognizer, Budget(snr_db, steps))
    return run_attack(attack, recognizer, clip, rng=np.random.default_rng(0), **goal)


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines()]
