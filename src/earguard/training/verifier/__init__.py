"""Adversarial distillation of Whisper's encoder into the verifier."""

DEFAULT_STEP_COUNT = 1000
DEFAULT_BATCH_DURATION_S = 32
DEFAULT_ATTACK_STEP_COUNT = 5
DEFAULT_LEARNING_RATE = 1.5e-5
"""The rate of the shipped weights, 3e-4 on batches of 640 s, scaled in proportion to the default batch."""
