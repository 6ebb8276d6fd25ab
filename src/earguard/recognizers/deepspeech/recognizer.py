"""The `deepspeech` engine."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from earguard.audio import Audio
from earguard.backends.pytorch.device import select_device, to_tensor
from earguard.dsp.arrays import Array
from earguard.errors import UsageError
from earguard.recognizers.base import Transcript
from earguard.recognizers.capabilities import validate_fixed_language
from earguard.recognizers.ctc.base import CtcRecognizer
from earguard.recognizers.deepspeech.model import TOKENIZER, DeepSpeechModel
from earguard.recognizers.deepspeech.tensorflow_checkpoint import load_tensorflow_checkpoint
from earguard.recognizers.fingerprint import compute_model_fingerprint

SMALL_WEIGHTS_PATH = Path(__file__).parent / "small.safetensors"


class DeepSpeechRecognizer(CtcRecognizer):
    """DeepSpeech with greedy decoding. Mozilla's client adds a language model, so its transcripts are more accurate.

    Args:
        weights: "small" for the built-in model, or the path of a `.safetensors` file or a TensorFlow checkpoint.
        language: "en" or None.
        device: A PyTorch device name, or None for the default.
    """

    is_thread_safe = True
    min_step_snr_db = 34.0
    """Each step of the `cw` attack stays this far below the clip, because the gradient is valid only locally."""

    def __init__(self, weights: str, language: str | None = None, device: str | None = None) -> None:
        self.name = f"deepspeech:{weights}"
        self.tokenizer = TOKENIZER
        self.language = validate_fixed_language("en", language, self.name)
        self.device = select_device(device)
        # The model stays in training mode. Only cuDNN's LSTM depends on the mode, and has no gradients after eval().
        self.model = _load_model(weights).to(self.device).requires_grad_(False)
        self.fingerprint = compute_model_fingerprint(self.model.parameters())

    @torch.inference_mode()
    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        """Transcribe the clips. Consecutive clips of equal length are batched, since they need no padding."""
        transcripts = []
        for _, batch in groupby(clips, len):
            waveforms = np.stack(list(batch))
            transcripts += self.decode_logits(self.compute_logits(waveforms))
        return transcripts

    def compute_logits(self, waveforms: Array) -> Tensor:
        return self.compute_windowed_logits(waveforms, 1.0)

    def compute_windowed_logits(self, waveforms: Array, scale: float) -> Tensor:
        logits: Tensor = self.model(to_tensor(waveforms, self.device), scale)
        return logits


def _load_model(weights: str) -> DeepSpeechModel:
    if not weights:
        raise UsageError("the deepspeech engine requires weights: use deepspeech:small or deepspeech:PATH")
    path = SMALL_WEIGHTS_PATH if weights == "small" else Path(weights)
    if path.suffix == ".safetensors":
        return DeepSpeechModel.load(path)
    return load_tensorflow_checkpoint(path)
