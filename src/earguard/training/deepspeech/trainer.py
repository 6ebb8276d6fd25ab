"""DeepSpeech training and fine-tuning with the CTC loss."""

import copy
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import ctc_loss, interpolate
from torch.nn.utils import clip_grad_norm_
from torch.nn.utils.rnn import pad_sequence

from earguard.audio import SAMPLE_RATE, AudioSource
from earguard.audio.wav import PCM16_FULL_SCALE, to_pcm16
from earguard.audio.windows import read
from earguard.backends.pytorch.precision import enable_autocast
from earguard.dsp.mfcc import MFCC_HOP_SAMPLES, compute_tensorflow_mfcc
from earguard.errors import ManifestError, UsageError
from earguard.recognizers.ctc.alignment import count_required_frames
from earguard.recognizers.deepspeech.model import (
    CONTEXT_WINDOW_FRAMES,
    TOKENIZER,
    VOCABULARY_SIZE,
    DeepSpeechModel,
    stack_context_frames,
)
from earguard.recognizers.fingerprint import compute_model_fingerprint
from earguard.training.checkpoint import Stateful
from earguard.training.deepspeech import DEFAULT_WIDTH
from earguard.training.deepspeech.augmentation import compute_augmented_mfccs
from earguard.training.loop import Metrics
from earguard.training.muon import Muon

# These are TensorBoard tags. A resumed run continues their curves.
LOSS_METRIC = "nats per letter"
_LEARNING_RATE_METRIC = "learning rate"

_MAX_CLIP_S = 60
_RELEASE = "0.9.3"

_PEAK_LEARNING_RATE = 3e-3
_FINE_TUNING_PEAK_LEARNING_RATE = _PEAK_LEARNING_RATE / 6
_WARMUP_FRACTION = 0.015
_FINAL_LEARNING_RATE_FRACTION = 0.01
_WEIGHT_DECAY = 0.15
_ADAM_BETAS = (0.9, 0.98)
_MAX_GRADIENT_NORM = 1.0
_AUXILIARY_LOSS_WEIGHT = 0.3
_AUXILIARY_LOSS_STEP_COUNT = 400

_DROPOUT_PROBABILITY = 0.05
_AUGMENTED_FRACTION = 0.75
_REGULARIZATION_RAMP_EPOCHS = 5
_MAX_SPEED_FACTOR = 1.15
_LENGTH_MULTIPLE_SAMPLES = SAMPLE_RATE // 4
"""Batch lengths are rounded up to a multiple of this, because every new length needs a new FFT plan."""
_BATCHES_PER_LENGTH_BUCKET = 6

_MAX_STATISTICS_CLIP_COUNT = 64
_DEVIATION_EPSILON = 1e-3


@dataclass(frozen=True)
class TrainingExample:
    """A clip and the CTC labels of its transcript."""

    pcm: NDArray[np.int16]
    labels: list[int]

    @classmethod
    def load(cls, source: AudioSource, text: str | None) -> Self:
        """Read a clip of up to 60 s.

        Raises:
            ManifestError: `text` is None, or has more labels than fit into the clip at the highest speed perturbation.
        """
        if text is None:
            raise ManifestError("training requires a manifest with a text for each clip")
        pcm = to_pcm16(read(source, max_s=_MAX_CLIP_S))
        labels = TOKENIZER.encode_target(text)
        min_frame_count = int(len(pcm) / _MAX_SPEED_FACTOR // MFCC_HOP_SAMPLES) - 1
        required_frame_count = count_required_frames(labels)
        if min_frame_count <= required_frame_count:
            raise ManifestError(
                f"the clip is too short for its text: it has {max(0, min_frame_count)} frames "
                f"at {_MAX_SPEED_FACTOR} times its speed, and needs more than {required_frame_count}"
            )
        return cls(pcm, labels)


class DeepSpeechTrainer:
    """A `Trainer` for a model with the MFCCs of release 0.9.3.

    The inputs are standardized during training, and `export_model` folds the standardization into the first layer.

    Args:
        examples: The training set.
        width: The layer width of a new model. It is ignored if there is an `initial_model`.
        initial_model: A model to fine-tune, at a lower learning rate. It is modified in place.
        batch_size: The number of clips in a batch.
        step_count: The length of the learning rate schedule.
        seed: Seeds the weight initialization.
        device: The device to train on.

    Raises:
        UsageError: `initial_model` takes the MFCCs of another release.
    """

    def __init__(
        self,
        examples: Sequence[TrainingExample],
        *,
        width: int = DEFAULT_WIDTH,
        initial_model: DeepSpeechModel | None = None,
        batch_size: int,
        step_count: int,
        seed: int,
        device: torch.device,
    ) -> None:
        examples = sorted(examples, key=lambda example: len(example.pcm))
        self._pcm_clips = [torch.from_numpy(example.pcm).to(device) for example in examples]
        self._labels = [torch.tensor(example.labels, dtype=torch.long) for example in examples]
        self._batch_size = min(batch_size, len(examples))
        self._step_count = step_count
        self._input_mean, self._input_deviation = _estimate_input_statistics(self._pcm_clips)

        torch.manual_seed(seed)
        if initial_model is None:
            self._model = _create_model(width)
            self._peak_learning_rate = _PEAK_LEARNING_RATE
            self._auxiliary_step_count = _AUXILIARY_LOSS_STEP_COUNT
        else:
            self._model = self._prepare_for_fine_tuning(initial_model.to(device))
            self._peak_learning_rate = _FINE_TUNING_PEAK_LEARNING_RATE
            self._auxiliary_step_count = 0
            width = initial_model.lstm.hidden_size
        self._auxiliary_head = nn.Linear(width, VOCABULARY_SIZE)
        self._modules = nn.ModuleList([self._model, self._auxiliary_head]).to(device)
        muon, adam = _create_optimizers(self._modules, width)
        self._optimizers = (muon, adam)

        # The keys of both dictionaries are stored in checkpoints.
        self.components: dict[str, Stateful] = {"networks": self._modules, "muon": muon, "adam": adam}
        self.settings = {
            "clips": _compute_dataset_checksum(examples),
            "width": width,
            "batch": batch_size,
            "start": compute_model_fingerprint(self._model.parameters()),
        }

    def step(self, index: int, rng: np.random.Generator) -> Metrics:
        """Train on one batch, and return the metrics of the step."""
        example_indices = self._sample_batch(rng)
        waveforms, frame_counts = self._perturb_speed(example_indices, rng)
        labels = [self._labels[example_index] for example_index in example_indices]

        # Regularization only slows training until clips start to repeat, so it is ramped up over the first epochs.
        epoch = index * self._batch_size / len(self._pcm_clips)
        regularization_strength = min(1.0, epoch / _REGULARIZATION_RAMP_EPOCHS)
        dropout_probability = _DROPOUT_PROBABILITY * regularization_strength
        mfccs = compute_augmented_mfccs(waveforms, _AUGMENTED_FRACTION * regularization_strength)
        inputs = (stack_context_frames(mfccs) - self._input_mean) / self._input_deviation
        with enable_autocast(waveforms.device):
            embeddings = self._model.embed_frames(inputs, dropout_probability)
            logits = self._model.compute_logits(embeddings, dropout_probability)

        loss = _compute_loss_per_label(logits, frame_counts, labels)
        total_loss = loss
        if index < self._auxiliary_step_count:
            # A new model outputs only blanks. An auxiliary CTC head before the LSTM ends that phase sooner.
            auxiliary_loss = _compute_loss_per_label(self._auxiliary_head(embeddings.float()), frame_counts, labels)
            total_loss = loss + _AUXILIARY_LOSS_WEIGHT * auxiliary_loss

        learning_rate = self._compute_learning_rate(index)
        self._update_weights(total_loss, learning_rate)
        return {LOSS_METRIC: loss.item(), _LEARNING_RATE_METRIC: learning_rate}

    @torch.no_grad()
    def export_model(self) -> DeepSpeechModel:
        """Return a copy of the model that takes unstandardized MFCCs."""
        model = copy.deepcopy(self._model)
        weight, bias = model.dense[0].parameters()
        weight.div_(self._input_deviation)
        bias.sub_(weight @ self._input_mean)
        return model

    @torch.no_grad()
    def _prepare_for_fine_tuning(self, model: DeepSpeechModel) -> DeepSpeechModel:
        """Invert `export_model` in place, so that `model` takes standardized inputs, and enable its gradients."""
        if model.release != _RELEASE:
            raise UsageError(f"cannot fine-tune weights of release {model.release}; only {_RELEASE} is supported")
        weight, bias = model.dense[0].parameters()
        bias.add_(weight @ self._input_mean)
        weight.mul_(self._input_deviation)
        return model.requires_grad_()

    def _sample_batch(self, rng: np.random.Generator) -> list[int]:
        """Return the indices of random examples of similar length, which keeps the padding small."""
        example_count = len(self._pcm_clips)
        bucket_size = min(example_count, _BATCHES_PER_LENGTH_BUCKET * self._batch_size)
        bucket_center = rng.integers(example_count)
        bucket_start = int(np.clip(bucket_center - bucket_size // 2, 0, example_count - bucket_size))
        offsets = rng.choice(bucket_size, self._batch_size, replace=False)
        return [bucket_start + int(offset) for offset in offsets]

    def _perturb_speed(self, example_indices: list[int], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Pad the examples to one length and resample them by one random factor.

        Returns:
            The waveforms, shape (clips, samples), and the frame count of each clip without its padding.
        """
        pcm_clips = [self._pcm_clips[index] for index in example_indices]
        waveforms = pad_sequence(pcm_clips, batch_first=True) / PCM16_FULL_SCALE
        input_length = waveforms.shape[1]
        speed_factor = _MAX_SPEED_FACTOR ** rng.uniform(-1, 1)
        output_length = math.ceil(input_length / speed_factor / _LENGTH_MULTIPLE_SAMPLES) * _LENGTH_MULTIPLE_SAMPLES
        resampled = interpolate(waveforms[:, None], output_length, mode="linear")[:, 0]
        sample_counts = torch.tensor([len(pcm) for pcm in pcm_clips]) * output_length // input_length
        return resampled, sample_counts // MFCC_HOP_SAMPLES - 1

    def _compute_learning_rate(self, step_index: int) -> float:
        """Return the learning rate of a schedule with linear warmup and cosine decay."""
        progress = (step_index + 1) / self._step_count
        warmup_factor = progress / _WARMUP_FRACTION
        decay_factor = _FINAL_LEARNING_RATE_FRACTION + math.cos(progress * math.pi / 2) ** 2
        return self._peak_learning_rate * min(warmup_factor, decay_factor)

    def _update_weights(self, loss: Tensor, learning_rate: float) -> None:
        self._modules.zero_grad()
        loss.backward()
        clip_grad_norm_(self._modules.parameters(), _MAX_GRADIENT_NORM)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()


def _create_model(width: int) -> DeepSpeechModel:
    model = DeepSpeechModel(width, _RELEASE)
    for layer in model.dense:
        nn.init.kaiming_normal_(layer.get_parameter("weight"), nonlinearity="relu")
    return model


def _create_optimizers(modules: nn.Module, width: int) -> tuple[Muon, torch.optim.AdamW]:
    """Return Muon for the hidden weight matrices, and AdamW for the biases and the output layers."""
    hidden_matrices = []
    other_parameters = []
    for parameter in modules.parameters():
        if parameter.ndim == 2 and len(parameter) >= width:
            hidden_matrices.append(parameter)
        else:
            other_parameters.append(parameter)
    return Muon(hidden_matrices, _WEIGHT_DECAY), torch.optim.AdamW(other_parameters, betas=_ADAM_BETAS, weight_decay=0)


def _estimate_input_statistics(pcm_clips: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the mean and the standard deviation of each model input, estimated on evenly spaced clips."""
    stride = 1 + len(pcm_clips) // _MAX_STATISTICS_CLIP_COUNT
    mfccs = torch.cat([compute_tensorflow_mfcc(pcm / PCM16_FULL_SCALE) for pcm in pcm_clips[::stride]])
    deviation, mean = torch.std_mean(mfccs, dim=0)
    return mean.repeat(CONTEXT_WINDOW_FRAMES), deviation.repeat(CONTEXT_WINDOW_FRAMES) + _DEVIATION_EPSILON


def _compute_dataset_checksum(examples: Sequence[TrainingExample]) -> int:
    """Hash the clip lengths and labels, so that a checkpoint is not resumed on other data."""
    lengths_and_labels = [(len(example.pcm), example.labels) for example in examples]
    return zlib.crc32(repr(lengths_and_labels).encode())


def _compute_loss_per_label(logits: Tensor, frame_counts: Tensor, labels: list[Tensor]) -> Tensor:
    """Return the CTC loss of a batch in nats, divided by its total number of labels."""
    targets = torch.cat(labels).to(logits.device)
    label_counts = torch.tensor([len(clip_labels) for clip_labels in labels])
    log_probabilities = logits.float().log_softmax(2).transpose(0, 1)
    total_loss = ctc_loss(log_probabilities, targets, frame_counts, label_counts, TOKENIZER.blank_id, reduction="sum")
    return total_loss / max(1, len(targets))
