"""The verifier's trainer: on degraded and attacked audio, the student must match the teacher's clean outputs."""

import copy
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from earguard.audio import SAMPLE_RATE
from earguard.training.checkpoint import Stateful
from earguard.training.cropping import PcmClip
from earguard.training.loop import Metrics
from earguard.training.verifier.attack import MelAttack
from earguard.training.verifier.augmentation import augment_waveforms
from earguard.training.verifier.labels import Labeler, Labels
from earguard.training.verifier.sampling import SpeechSource, sample_crops
from earguard.verifier.features import BAND_COUNT, HOP_SAMPLES, compute_mel_power
from earguard.verifier.model import BaseWhisper, Verifier, get_encoder_weights, restore_encoder_weights
from earguard.verifier.network import run_encoder

LOSS_METRIC = "loss"

_LOSS_WEIGHTS = {"kl_divergence": 1.0, "target_kl_divergence": 0.1, "margin_hinge": 0.05, "encoder_distance": 0.5}
_MAX_MARGIN_NATS = 8
_ADAM_BETAS = (0.9, 0.98)
_WEIGHT_DECAY = 0.02
_MAX_GRADIENT_NORM = 1.0
_MAX_WARMUP_STEP_COUNT = 60
_WARMUP_FRACTION = 0.1
_DECAY_FRACTION = 0.7
_BATCH_RNG_STREAM = 1
"""Separates the seeds of the batches from those of the training loop."""
# The cuDNN backend is excluded because it compiles a graph for each new shape.
_ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class VerifierTrainingConfig:
    """The hyperparameters. A checkpoint stores the field names."""

    step_count: int
    seed: int
    batch_duration_s: int
    """The padded audio in one batch, at least 2 s."""
    attack_step_count: int
    """The PGD steps before each update of the weights."""
    learning_rate: float
    trained_layer_count: int | None = None
    """If set, only the convolutions and this many of the first layers are updated."""
    replay_count: int = 4
    """The number of updates on each batch. Its perturbation persists, so the PGD steps accumulate."""
    slot_count: int = 12
    """The number of batches that are replayed in rotation, so that the student cannot overfit one perturbation."""


class _Batch(NamedTuple):
    generation: int
    """The number of batches that the slot held before this one."""
    labels: Labels
    attack: MelAttack


class _PerturbationStore(nn.Module):
    """The flattened perturbation of each slot. All other state of a batch is regenerated from its seed on resume."""

    values: Tensor

    def __init__(self, config: VerifierTrainingConfig, device: torch.device) -> None:
        super().__init__()
        max_size = BAND_COUNT * config.batch_duration_s * SAMPLE_RATE // HOP_SAMPLES
        self.register_buffer("values", torch.zeros(config.slot_count, max_size, device=device))

    def get_view(self, slot_index: int, shape: torch.Size) -> Tensor:
        return self.values[slot_index, : shape.numel()].view(shape)


def select_training_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 on a CUDA device that supports it natively, and otherwise float32."""
    has_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


class VerifierTrainer:
    """Trains the encoder, for `run_training`. The decoder stays frozen.

    Args:
        teacher: Also determines the device and the dtype of the forward passes. The optimizer's weights are float32.
        initial_weights: The encoder weights to start from.
        sources: The speech. Each source has at least one clip, and no clip is empty.
        noise_clips: Recordings without speech for augmentation, which may be an empty list.
        config: The hyperparameters.
    """

    def __init__(
        self,
        teacher: BaseWhisper,
        initial_weights: Mapping[str, Tensor],
        sources: Sequence[SpeechSource],
        noise_clips: Sequence[PcmClip],
        config: VerifierTrainingConfig,
    ) -> None:
        self._config = config
        self._sources = sources
        self._device = teacher.device
        self._labeler = Labeler(teacher)
        self._noise = _concatenate_noise(noise_clips, self._device)
        self._student = Verifier(teacher, initial_weights)
        self._master_encoder = copy.deepcopy(teacher.encoder).float()
        restore_encoder_weights(self._master_encoder, initial_weights)
        names = list(get_encoder_weights(self._master_encoder))
        trained_names = _select_trained_names(names, config.trained_layer_count)
        self._master_parameters = [self._master_encoder.get_parameter(name) for name in trained_names]
        self._student_parameters = [self._student.encoder.get_parameter(name) for name in trained_names]
        self._optimizer = torch.optim.AdamW(
            self._master_parameters, betas=_ADAM_BETAS, weight_decay=_WEIGHT_DECAY, fused=True
        )
        self._perturbations = _PerturbationStore(config, self._device)
        self._batches_by_slot: dict[int, _Batch] = {}

        self.components: dict[str, Stateful] = {
            "encoder": self._master_encoder,
            "optimizer": self._optimizer,
            "perturbations": self._perturbations,
        }
        self.settings: dict[str, Any] = {
            **asdict(config),
            "start": _compute_digest(initial_weights[name].float().cpu().numpy() for name in names),
            "speech": [_compute_digest(source.clips) for source in sources],
            "weights": [source.weight for source in sources],
            "languages": [source.language for source in sources],
            "noise": _compute_digest(noise_clips),
        }

    def step(self, index: int, rng: np.random.Generator) -> Metrics:
        """Continue the attack on one batch, and update the weights on the result."""
        config = self._config
        round_index, slot_index = divmod(index, config.slot_count)
        # The offset staggers the slots, so that consecutive steps see attacks of different strengths.
        generation, replay_index = divmod(round_index + slot_index, config.replay_count)
        previous_replay_count = min(replay_index, round_index)
        with torch.no_grad():
            torch._foreach_copy_(self._student_parameters, self._master_parameters)

        with sdpa_kernel(_ATTENTION_BACKENDS):
            batch = self._load_batch(slot_index, generation)
            perturbation = self._perturbations.get_view(slot_index, batch.attack.perturbation_shape)
            if previous_replay_count == 0:
                perturbation.zero_()
            first_step_index = previous_replay_count * config.attack_step_count
            for step_index in range(first_step_index, first_step_index + config.attack_step_count):
                perturbation.copy_(batch.attack.update_perturbation(self._student, perturbation, step_index))
            learning_rate = self._compute_learning_rate(index)
            losses = self._update_weights(batch.attack.compute_features(perturbation), batch.labels, learning_rate)
        return {**losses, "learning_rate": learning_rate}

    def export_weights(self) -> dict[str, Tensor]:
        """Return the current float32 weights, for `save_weights`."""
        return get_encoder_weights(self._master_encoder)

    def _load_batch(self, slot_index: int, generation: int) -> _Batch:
        """Return the slot's cached batch, or generate it from a seed that is independent of the current step."""
        batch = self._batches_by_slot.get(slot_index)
        if batch is not None and batch.generation == generation:
            return batch
        rng = np.random.default_rng([self._config.seed, slot_index, generation, _BATCH_RNG_STREAM])
        torch.manual_seed(int(rng.integers(2**63)))
        crops = sample_crops(self._sources, self._config.batch_duration_s, rng, self._device)
        labels = self._labeler.label_crops(crops)
        mel_power = compute_mel_power(augment_waveforms(crops.waveforms, crops.lengths, self._noise))
        batch = _Batch(generation, labels, MelAttack(mel_power, crops.lengths, labels))
        self._batches_by_slot[slot_index] = batch
        return batch

    def _compute_learning_rate(self, index: int) -> float:
        """Return the rate of a schedule with a linear warmup, a plateau and a linear decay."""
        step_count = self._config.step_count
        warmup_factor = (index + 1) / min(_MAX_WARMUP_STEP_COUNT, _WARMUP_FRACTION * step_count)
        decay_factor = (step_count - index) / (_DECAY_FRACTION * step_count)
        return self._config.learning_rate * min(1.0, warmup_factor, decay_factor)

    def _update_weights(self, features: Tensor, labels: Labels, learning_rate: float) -> Metrics:
        # The student is frozen during the attack, which then stores no activations for weight gradients.
        for parameter in self._student_parameters:
            parameter.requires_grad_(True)
        losses = _compute_losses(self._student, features, labels)
        total_loss = torch.stack([_LOSS_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()
        gradients = torch.autograd.grad(total_loss, self._student_parameters)
        self._student.encoder.requires_grad_(False)

        for parameter, gradient in zip(self._master_parameters, gradients, strict=True):
            parameter.grad = gradient.float().contiguous()
        gradient_norm = nn.utils.clip_grad_norm_(self._master_parameters, _MAX_GRADIENT_NORM)
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()
        metrics = {LOSS_METRIC: total_loss, **losses, "gradient_norm": gradient_norm}
        return {name: value.item() for name, value in metrics.items()}


def _select_trained_names(names: list[str], layer_count: int | None) -> list[str]:
    if layer_count is None:
        return names
    prefixes = ("conv", *(f"layers.{index}." for index in range(layer_count)))
    return [name for name in names if name.startswith(prefixes)]


def _compute_losses(student: Verifier, features: Tensor, labels: Labels) -> dict[str, Tensor]:
    """Return the scalar terms of the loss, with the keys of `_LOSS_WEIGHTS`."""
    encoder_states = run_encoder(student.encoder, features)
    decoder_states = student.whisper.compute_decoder_states(encoder_states, labels.tokens)
    log_probabilities = student.whisper.compute_logits(decoder_states).log_softmax(2)
    top_log_probabilities = log_probabilities.gather(2, labels.top_ids)
    divergences = functional.kl_div(top_log_probabilities, labels.top_probabilities, reduction="none").sum(2)

    rows = torch.arange(len(features), device=features.device)
    positions = labels.target_positions
    target_log_probabilities = log_probabilities[rows, positions]
    true_ids = labels.tokens[rows, positions + 1]
    margins = target_log_probabilities[rows, true_ids] - target_log_probabilities[rows, labels.target_ids]
    hinges = (labels.target_margins.clamp(max=_MAX_MARGIN_NATS) - margins).relu()
    return {
        "kl_divergence": _compute_masked_mean(divergences, labels.is_scored),
        "target_kl_divergence": _compute_masked_mean(divergences[rows, positions], labels.is_valid),
        "margin_hinge": _compute_masked_mean(hinges, labels.is_valid),
        "encoder_distance": functional.smooth_l1_loss(encoder_states.float(), labels.encoder_states.float()),
    }


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


def _concatenate_noise(clips: Sequence[PcmClip], device: torch.device) -> Tensor | None:
    """Return the clips end to end, each with a standard deviation of 1, or None if there are none."""
    if not clips:
        return None
    normalized_clips = [clip / max(clip.std(), 1.0) for clip in clips]
    return torch.tensor(np.concatenate(normalized_clips), dtype=torch.float32, device=device)


def _compute_digest(arrays: Iterable[NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
