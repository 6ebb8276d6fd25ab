"""The trainer of all five GANs."""

import json
import math
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils import clip_grad_norm_, get_total_norm

from earguard.atomic_write import write_atomic
from earguard.audio import SAMPLE_RATE, Audio
from earguard.backends.pytorch.precision import enable_autocast
from earguard.dsp.impulse_response import simulate_impulse_response
from earguard.errors import ModelError
from earguard.purifiers.gan import WEIGHTS_FILENAME
from earguard.purifiers.gan.model import Gan
from earguard.purifiers.gan.patches import add_floor_power, compute_squared_errors
from earguard.recognizers.base import Recognizer
from earguard.recognizers.fingerprint import compute_file_fingerprint
from earguard.training.checkpoint import Stateful
from earguard.training.gan import DEFAULT_ATTACK_STEP_COUNT
from earguard.training.gan.critics import CriticEnsemble
from earguard.training.gan.mode_collapse import ModeCollapseMonitor, fit_centroids
from earguard.training.gan.patch_sampler import PatchSampler
from earguard.training.gan.recognizer_loss import RecognizerLoss
from earguard.training.loop import Metrics, run_training

SUMMARY_FILENAME = "measures.json"
PROBE_PATCH_COUNT = 512
"""The number of fixed benign patches that are clustered, and resynthesized to count modes."""

_SUMMARY_SCHEMA_VERSION = 1
_PROBE_BATCH_SIZE = 32
_MODE_CHECK_INTERVAL_STEPS = 200
_SIMULATED_IMPULSE_RESPONSE_COUNT = 16
_ADVERSARIAL_LEARNING_RATE = 2e-4
_ADVERSARIAL_ADAM_BETAS = (0.5, 0.999)
_DENOISING_PEAK_LEARNING_RATE = 3e-3
_FINE_TUNING_PEAK_LEARNING_RATE = 4e-4
_DENOISING_ADAM_BETAS = (0.9, 0.99)
_WARMUP_STEP_COUNT = 30
_FINAL_LEARNING_RATE_FRACTION = 0.01
_ADVERSARIAL_GRADIENT_RATIO = 0.15
_RECOGNIZER_GRADIENT_RATIO = 1.5
"""The norm of the recognizer's gradient, relative to that of the other losses."""
_MAX_GRADIENT_NORM = 0.1


@dataclass(frozen=True)
class GanTrainingConfig:
    """The options of a GAN training run."""

    batch_size: int
    step_count: int
    seed: int
    is_paper_loss: bool = False
    """Whether the generator is trained only adversarially, on Gaussian latents, and the encoder only to invert it."""
    uses_regularizer: bool = True
    uses_impulse_responses: bool = True
    """If False, the regularizer's theta is computed from noise with a flat envelope."""
    initial_weights_directory: Path | None = None
    """The weights to fine-tune, with a lower learning rate."""
    recognizers: Sequence[Recognizer] = ()
    """If there are any, each step adds the gradient of a `RecognizerLoss`."""
    attack_step_count: int = DEFAULT_ATTACK_STEP_COUNT

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under the keys that checkpoints store. An unused option is None."""
        directory = self.initial_weights_directory
        return {
            "batch": self.batch_size,
            "steps": self.step_count,
            "seed": self.seed,
            "paper": self.is_paper_loss,
            "regulariser": self.uses_regularizer,
            "rooms": self.uses_impulse_responses,
            "start": directory and compute_file_fingerprint([directory / WEIGHTS_FILENAME]),
            "recognizers": [recognizer.fingerprint for recognizer in self.recognizers] or None,
            "attack_steps": self.attack_step_count if self.recognizers else None,
        }


class GanTrainer:
    """A trainer that by default combines the adversarial loss with denoising of synthetically perturbed patches.

    Args:
        name: A key of `GAN_CONFIGS`.
        clips: Benign 16-bit speech at 16 kHz.
        config: The options of the run.
        impulse_responses: The RIRs for the regularizer. If there are none, simulated ones are used.
        device: The device to train on.
    """

    def __init__(
        self,
        name: str,
        clips: Sequence[NDArray[np.int16]],
        config: GanTrainingConfig,
        impulse_responses: Sequence[Audio],
        device: torch.device,
    ) -> None:
        torch.manual_seed(config.seed)
        rng = np.random.default_rng(config.seed)
        self.config = config
        self._device = device
        self._sampler = PatchSampler(clips)
        probe_patches, _ = self._sampler.sample_batch(PROBE_PATCH_COUNT, rng)
        self._probe_patches = probe_patches.to(device)

        if config.initial_weights_directory is None:
            self.gan = Gan(name, is_residual=not config.is_paper_loss).to(device)
        else:
            self.gan = Gan.load(config.initial_weights_directory, name).requires_grad_().to(device)
        self.collapse_monitor = ModeCollapseMonitor(self._probe_patches, rng).to(device)
        if config.initial_weights_directory is None:
            self.gan.class_centroids.copy_(fit_centroids(self._probe_patches, self.gan.config.class_count, rng))
        self._recognizer_loss = None
        if config.recognizers:
            self._recognizer_loss = RecognizerLoss(self.gan, config.recognizers, clips, config.attack_step_count)

        uses_regularizer = self.gan.config.uses_regularizer and config.uses_regularizer
        if not (uses_regularizer and config.uses_impulse_responses):
            impulse_responses = [np.ones(SAMPLE_RATE // 2, np.float32)]
        elif not impulse_responses:
            impulse_responses = _simulate_impulse_responses()
        critic_config = replace(self.gan.config, uses_regularizer=uses_regularizer)
        self.critics = CriticEnsemble(critic_config, impulse_responses).to(device)

        gan_betas = _ADVERSARIAL_ADAM_BETAS if config.is_paper_loss else _DENOISING_ADAM_BETAS
        self._gan_optimizer = torch.optim.Adam(self.gan.parameters(), betas=gan_betas)
        self._critic_optimizer = torch.optim.Adam(
            self.critics.parameters(), _ADVERSARIAL_LEARNING_RATE, betas=_ADVERSARIAL_ADAM_BETAS
        )
        self.components: dict[str, Stateful] = {
            "gan": self.gan,
            "critics": self.critics,
            "modes": self.collapse_monitor,
            "gan's adam": self._gan_optimizer,
            "critics' adam": self._critic_optimizer,
        }
        self.settings: dict[str, Any] = {
            "name": name,
            "clips": _compute_dataset_checksum(clips, impulse_responses),
            **config.to_dict(),
        }

    def step(self, index: int, rng: np.random.Generator) -> Metrics:
        clean, perturbed = self._sampler.sample_batch(self.config.batch_size, rng)
        targets = clean.to(self._device)
        inputs = targets if self.config.is_paper_loss else perturbed.to(self._device)
        class_indices = self.gan.classify_patches(inputs)
        with enable_autocast(self._device):
            reconstructions = self.gan.synthesize(inputs, rng)
        if self.config.is_paper_loss:
            generated = self._generate_from_noise(inputs, class_indices, rng)
        else:
            targets = add_floor_power(targets)
            reconstructions = [add_floor_power(patches) for patches in reconstructions]
            generated = reconstructions[-1]

        critic_loss, critic_metrics = self.critics.compute_critic_loss(targets, generated, class_indices, rng)
        self._critic_optimizer.zero_grad()
        critic_loss.backward()
        self._critic_optimizer.step()

        generator_errors = [compute_squared_errors(patches, targets).mean() for patches in reconstructions]
        reconstruction_loss = torch.stack(generator_errors).mean()
        adversarial_loss = self.critics.compute_generator_loss(generated, class_indices, rng)
        self._compute_gan_gradient(generated, reconstruction_loss, adversarial_loss)
        recognizer_metrics = self._add_recognizer_gradient(rng)
        self._gan_optimizer.param_groups[0]["lr"] = self._get_learning_rate(index)
        self._gan_optimizer.step()

        step_number = index + 1
        if step_number % _MODE_CHECK_INTERVAL_STEPS == 0 or step_number == self.config.step_count:
            self._count_modes(rng)
        mode_count = float(self.collapse_monitor.mode_count)
        return {"error": reconstruction_loss.item(), **critic_metrics, **recognizer_metrics, "modes": mode_count}

    def _generate_from_noise(self, patches: Tensor, class_indices: Tensor, rng: np.random.Generator) -> Tensor:
        """Run the generators on Gaussian latents. `patches` determines only their shape and memory layout."""
        first_generator, *other_generators = self.gan.generators
        with enable_autocast(self._device):
            generated: Tensor = first_generator(torch.randn_like(self.gan.encode(patches, rng)), class_indices)
            for generator in other_generators:
                generated = generator(self.gan.encode(generated.float(), rng), class_indices)
        return generated.float()

    def _compute_gan_gradient(self, generated: Tensor, reconstruction_loss: Tensor, adversarial_loss: Tensor) -> None:
        [adversarial_gradient] = torch.autograd.grad(adversarial_loss, generated)
        self._gan_optimizer.zero_grad()
        if self.config.is_paper_loss:
            reconstruction_loss.backward(inputs=list(self.gan.encoder.parameters()))
            generated.backward(adversarial_gradient)
        else:
            # The scale of the adversarial gradient varies widely, so it is set relative to the reconstruction gradient.
            [reconstruction_gradient] = torch.autograd.grad(reconstruction_loss, generated, retain_graph=True)
            scale = _ADVERSARIAL_GRADIENT_RATIO * reconstruction_gradient.norm() / (adversarial_gradient.norm() + 1e-20)
            torch.autograd.backward([reconstruction_loss, generated], [None, adversarial_gradient * scale])
            clip_grad_norm_(self.gan.parameters(), _MAX_GRADIENT_NORM)

    def _add_recognizer_gradient(self, rng: np.random.Generator) -> Metrics:
        result = None if self._recognizer_loss is None else self._recognizer_loss.compute_gradient(rng)
        if result is None:
            return {}
        gradients = [parameter.grad for parameter in self.gan.parameters() if parameter.grad is not None]
        scale = _RECOGNIZER_GRADIENT_RATIO * get_total_norm(gradients) / (get_total_norm(result.gradients) + 1e-20)
        for gradient, recognizer_gradient in zip(gradients, result.gradients, strict=True):
            gradient += scale * recognizer_gradient
        return {"benign_nll": result.benign_nll, "attacked_nll": result.attacked_nll}

    def _get_learning_rate(self, step_index: int) -> float:
        """Return a constant for the paper's loss, and otherwise a linear warmup followed by a cosine decay."""
        if self.config.is_paper_loss:
            return _ADVERSARIAL_LEARNING_RATE
        warmup_factor = (step_index + 1) / _WARMUP_STEP_COUNT
        decay_factor = _FINAL_LEARNING_RATE_FRACTION + math.cos(step_index / self.config.step_count * math.pi / 2) ** 2
        is_fine_tuning = self.config.initial_weights_directory is not None
        peak_rate = _FINE_TUNING_PEAK_LEARNING_RATE if is_fine_tuning else _DENOISING_PEAK_LEARNING_RATE
        return peak_rate * min(warmup_factor, decay_factor)

    @torch.no_grad()
    def _count_modes(self, rng: np.random.Generator) -> None:
        batches = self._probe_patches.split(_PROBE_BATCH_SIZE)
        self.collapse_monitor.update(torch.cat([self.gan.synthesize(batch, rng)[-1] for batch in batches]))


def train_gan(trainer: GanTrainer, output_directory: Path) -> Iterator[tuple[int, Metrics]]:
    """Run or resume `trainer`, then write its summary and its weights to `output_directory`.

    Yields:
        The number of completed steps, and the metrics of the last one.

    Raises:
        ModelError: The generator collapsed. Training stops at once, and only the summary is written.
    """
    config = trainer.config
    start_time_s = time.monotonic()
    executed_step_count = 0
    completed_step_count = config.step_count
    for completed_step_count, metrics in run_training(
        trainer, output_directory, step_count=config.step_count, seed=config.seed
    ):
        yield completed_step_count, metrics
        executed_step_count += 1
        if trainer.collapse_monitor.has_collapsed:
            break
    if executed_step_count:
        mean_step_s = (time.monotonic() - start_time_s) / executed_step_count
        _write_summary(output_directory / SUMMARY_FILENAME, trainer, completed_step_count, mean_step_s)
    if trainer.collapse_monitor.has_collapsed:
        raise ModelError(
            f"the generator collapsed by step {completed_step_count}, so no weights were saved; try another --seed"
        )
    trainer.gan.save(output_directory)


def _write_summary(path: Path, trainer: GanTrainer, completed_step_count: int, mean_step_s: float) -> None:
    summary = {
        "schema": _SUMMARY_SCHEMA_VERSION,
        "steps": completed_step_count,
        "collapsed": trainer.collapse_monitor.has_collapsed,
        "modes": int(trainer.collapse_monitor.mode_count),
        "gradient_computations": int(trainer.critics.backward_passes) / completed_step_count,
        "batch_s": mean_step_s,
    }
    write_atomic(path, json.dumps(summary).encode())


def _simulate_impulse_responses() -> list[Audio]:
    return [simulate_impulse_response(np.random.default_rng(seed)) for seed in range(_SIMULATED_IMPULSE_RESPONSE_COUNT)]


def _compute_dataset_checksum(clips: Sequence[NDArray[np.int16]], impulse_responses: Sequence[Audio]) -> int:
    """Return a CRC-32 of all samples. Checkpoints store it."""
    clip_checksums = [zlib.crc32(clip.tobytes()) for clip in clips]
    response_checksums = [zlib.crc32(response.tobytes()) for response in impulse_responses]
    return zlib.crc32(repr([clip_checksums, response_checksums]).encode())
