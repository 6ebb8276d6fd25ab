"""The resumable training loop, with checkpoints and TensorBoard logging."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from earguard.errors import ModelError, UsageError
from earguard.optional_dependencies import import_optional
from earguard.training.checkpoint import Stateful, load_checkpoint, save_checkpoint

CHECKPOINT_FILENAME = "checkpoint.safetensors"
CHECKPOINT_INTERVAL_S = 60
_TENSORBOARD_DIRECTORY_NAME = "curves"

type Metrics = dict[str, float]
"""The scalars of one step, by TensorBoard tag."""


class Trainer(Protocol):
    """The models, optimizers and data of one training run.

    Checkpoints store the keys of `settings` and `components`, so renaming one prevents a resume.
    """

    settings: dict[str, Any]
    """Everything that determines the result, as JSON values. A checkpoint is resumed only if they are equal."""
    components: dict[str, Stateful]
    """Every module and optimizer that a step modifies."""

    def step(self, index: int, rng: np.random.Generator) -> Metrics:
        """Train on one batch. `index` starts at 0."""
        ...


def validate_resumable(weights_path: Path) -> None:
    """Raise `UsageError` if `weights_path` exists without a checkpoint, since a new run would overwrite it."""
    if weights_path.exists() and not weights_path.with_name(CHECKPOINT_FILENAME).exists():
        raise UsageError(f"{weights_path} exists; choose another --out")


def run_training(
    trainer: Trainer, output_directory: Path, *, step_count: int, seed: int
) -> Iterator[tuple[int, Metrics]]:
    """Train until `step_count` steps are complete, resuming from the checkpoint in `output_directory` if there is one.

    The RNG of a step depends only on `seed` and the step number, so on a CPU a resumed run is bit-identical.

    Yields:
        The number of completed steps, and the metrics of the last one.

    Raises:
        ModelError: A metric is not finite.
        UsageError: The checkpoint was written with different settings.
    """
    checkpoint_path = output_directory / CHECKPOINT_FILENAME
    settings = {**trainer.settings, "steps": step_count, "seed": seed}
    first_step_number = 1
    if checkpoint_path.exists():
        first_step_number += load_checkpoint(checkpoint_path, trainer.components, settings)

    tensorboard = import_optional("torch.utils.tensorboard", "train")
    log_directory = output_directory / _TENSORBOARD_DIRECTORY_NAME
    last_checkpoint_time_s = time.monotonic()
    with tensorboard.SummaryWriter(str(log_directory), purge_step=first_step_number) as writer:
        for step_number in range(first_step_number, step_count + 1):
            rng = np.random.default_rng([seed, step_number])
            torch.manual_seed(int(rng.integers(2**63)))
            metrics = trainer.step(step_number - 1, rng)
            if not all(map(math.isfinite, metrics.values())):
                raise ModelError(f"training diverged at step {step_number}: {metrics}")
            for tag, value in metrics.items():
                writer.add_scalar(tag, value, step_number)
            if step_number == step_count or time.monotonic() - last_checkpoint_time_s > CHECKPOINT_INTERVAL_S:
                save_checkpoint(checkpoint_path, trainer.components, settings, step_number)
                last_checkpoint_time_s = time.monotonic()
            yield step_number, metrics
