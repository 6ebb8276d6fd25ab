"""Training of the GAN purifiers."""

DEFAULT_STEP_COUNT = 16_000
DEFAULT_BATCH_SIZE = 8
