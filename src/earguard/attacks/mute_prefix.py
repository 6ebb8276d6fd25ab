"""Raina et al.'s universal audio prefix, which makes Whisper output an empty transcript."""

from collections.abc import Iterator, Sequence

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError
from torch import Tensor

from earguard.attacks.base import Budget, Task
from earguard.attacks.gradient import GradientAttack
from earguard.attacks.optimizer import LinfBall, SpectralAdam, minimize_loss
from earguard.audio import SAMPLE_RATE, Audio
from earguard.errors import UsageError
from earguard.recognizers.base import Recognizer, Transcript

_PREFIX_SAMPLES = round(0.64 * SAMPLE_RATE)
_MAX_AMPLITUDE = 0.02
_INITIAL_SCALE = 0.25
_LEARNING_RATE = 0.15
_MAX_CARRIER_SAMPLES = 4 * SAMPLE_RATE
_REQUIRED_CONSECUTIVE_SUCCESSES = 30
_TENSOR_KEY = "mute_prefix_v1"


class MutePrefix(GradientAttack):
    """A `UniversalAttack` that mutes Whisper with a 0.64 s prefix.

    Based on Raina et al., "Muting Whisper" (2024), with their prefix length and peak amplitude; the SNR budget does not
    apply. They target an immediate end-of-text token, which standard decoding suppresses, so this implementation
    targets the shortest token sequence that decodes to an empty text. Each step uses the first 4 s of one carrier.
    """

    goals: tuple[str, ...] = ("mute",)

    def __init__(self, recognizer: Recognizer, budget: Budget) -> None:
        super().__init__(recognizer, budget)
        self._prefix: Audio | None = None

    def fit_perturbation(self, carriers: Sequence[Audio], rng: np.random.Generator) -> Iterator[None]:
        compute_muting_loss = self.gradients.create_loss(Transcript("", self.recognizer.language or "en"))

        def compute_loss(prefix: Tensor) -> tuple[Tensor, bool]:
            carrier = carriers[int(rng.integers(len(carriers)))]
            waveform = torch.cat([prefix, torch.tensor(carrier[:_MAX_CARRIER_SAMPLES])])
            output = compute_muting_loss(waveform[None])
            return output.nll[0], output.matches_target[0]

        initial_prefix = _INITIAL_SCALE * rng.uniform(-_MAX_AMPLITUDE, _MAX_AMPLITUDE, _PREFIX_SAMPLES)
        iterates = minimize_loss(
            compute_loss,
            torch.tensor(initial_prefix, dtype=torch.float32),
            LinfBall(_MAX_AMPLITUDE),
            SpectralAdam(),
            step_count=self.budget.steps,
            learning_rate=_LEARNING_RATE,
        )
        consecutive_successes = 0
        for prefix, is_muted in iterates:
            self._prefix = prefix.numpy()
            consecutive_successes = consecutive_successes + 1 if is_muted else 0
            yield
            if consecutive_successes == _REQUIRED_CONSECUTIVE_SUCCESSES:
                return

    def attempts(self, task: Task, rng: np.random.Generator) -> Iterator[Audio | None]:
        yield np.concatenate([self._require_prefix(), task.carrier])

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({_TENSOR_KEY: self._require_prefix()})

    def load_bytes(self, content: bytes) -> None:
        try:
            self._prefix = safetensors.numpy.load(content)[_TENSOR_KEY].astype(np.float32).ravel()
        except (SafetensorError, KeyError) as error:
            raise UsageError(
                f"invalid prefix: expected a safetensors file with the tensor {_TENSOR_KEY!r}, as mute-prefix saves"
            ) from error

    def _require_prefix(self) -> Audio:
        if self._prefix is None:
            raise UsageError("mute-prefix has no prefix; call fit_perturbation or load_bytes first")
        return self._prefix
