"""The recognizer for any CTC checkpoint in the Transformers format, such as wav2vec 2.0, HuBERT or WavLM."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from earguard.audio import MIN_SAMPLES, SAMPLE_RATE, Audio
from earguard.backends.checkpoint import Checkpoint, WeightReader
from earguard.backends.selection import Backend
from earguard.dsp.arrays import Array, get_namespace, is_tensor
from earguard.dsp.spectral import resynthesize_with_window
from earguard.errors import ModelError
from earguard.lazy import Lazy
from earguard.optional_dependencies import report_missing_pytorch
from earguard.recognizers.base import Transcript
from earguard.recognizers.ctc.base import CtcRecognizer
from earguard.recognizers.ctc.wav2vec2 import (
    PARAMETER_PREFIXES,
    compute_input_values,
    is_standard_wav2vec2,
    load_character_tokenizer,
)
from earguard.recognizers.fingerprint import compute_checkpoint_fingerprint

if TYPE_CHECKING:
    from earguard.backends.onnx.wav2vec2 import OnnxWav2Vec2
    from earguard.recognizers.ctc.pytorch_model import PytorchCtcModel

_LANGUAGE_MODEL_PROCESSOR = "Wav2Vec2ProcessorWithLM"
_logger = logging.getLogger("earguard")


class TransformersCtcRecognizer(CtcRecognizer):
    """A CTC model that reproduces Transformers' greedy decoding, scores transcripts and provides gradients.

    Only a standard wav2vec 2.0 checkpoint runs on ONNX Runtime.
    """

    is_thread_safe = True

    def __init__(self, checkpoint: Checkpoint, language: str | None, backend: Backend) -> None:
        language = language or "en"
        self.name = checkpoint.name
        self.language: str | None = language
        self.pytorch_model = Lazy(partial(_load_pytorch_model, checkpoint, backend.device))
        config = checkpoint.read_json("config.json")
        blank_id = config.get("blank_token_id")
        if blank_id is None:
            blank_id = config.get("pad_token_id", 0)
        self._is_normalized: bool = checkpoint.read_feature_config().get("do_normalize", True)
        self._onnx_models: dict[bool, Lazy[OnnxWav2Vec2]] = {}
        if not is_standard_wav2vec2(checkpoint):
            self.tokenizer = self.pytorch_model.get_value().load_tokenizer(blank_id, language)
            self._fingerprint = Lazy(self.pytorch_model.get_value().compute_fingerprint)
            return
        self.tokenizer = load_character_tokenizer(checkpoint, blank_id, language)
        weights = WeightReader(checkpoint, "wav2vec2.")
        self._fingerprint = Lazy(partial(compute_checkpoint_fingerprint, weights, PARAMETER_PREFIXES))
        if backend.is_onnx:
            from earguard.backends.onnx.wav2vec2 import OnnxWav2Vec2

            for is_quantized in (False, True):
                self._onnx_models[is_quantized] = Lazy(
                    partial(OnnxWav2Vec2, weights, config, is_quantized=is_quantized)
                )

    @staticmethod
    def validate_metadata(checkpoint: Checkpoint, language: str | None) -> None:
        """Raise `EarguardError` unless the checkpoint is usable. It needs no weights."""
        if not checkpoint.read_json("config.json"):
            checkpoint.validate_files()
        if not is_standard_wav2vec2(checkpoint):
            with report_missing_pytorch():
                from earguard.recognizers.ctc.pytorch_model import validate_architecture
            validate_architecture(checkpoint, language or "en")
        feature_config = checkpoint.read_feature_config()
        if not feature_config:
            raise checkpoint.create_error("preprocessor_config.json is missing")
        sample_rate = feature_config.get("sampling_rate", SAMPLE_RATE)
        if sample_rate != SAMPLE_RATE:
            raise ModelError(f"{checkpoint.name!r} has sampling_rate={sample_rate}; only {SAMPLE_RATE} Hz is supported")
        processor_config = feature_config | checkpoint.read_json("processor_config.json")
        if processor_config.get("processor_class") == _LANGUAGE_MODEL_PROCESSOR:
            _logger.warning(
                "%s has a language model, but is decoded greedily without it. "
                "To check your own decoder, use --transcript.",
                checkpoint.name,
            )

    @property
    def fingerprint(self) -> str:
        return self._fingerprint.get_value()

    def preload_models(self) -> None:
        self.transcribe([np.zeros(MIN_SAMPLES, np.float32)])

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        # Clips are not batched, because padding changes the output of a model with group normalization.
        return [self.decode_logits(self.compute_logits(clip[None]))[0] for clip in clips]

    def compute_logits(self, waveforms: Array) -> Array:
        return self._run_model(waveforms, is_quantized=False)

    def compute_windowed_logits(self, waveforms: Array, scale: float) -> Array:
        """Resynthesize the audio from an STFT with the scaled window, since the model has no window of its own."""
        resynthesized = [resynthesize_with_window(waveform, MIN_SAMPLES, scale) for waveform in waveforms]
        return self.compute_logits(get_namespace(waveforms).stack(resynthesized))

    def compute_surrogate_gradient_logits(self, waveforms: Array) -> Array:
        return self.pytorch_model.get_value().compute_logits(waveforms, is_surrogate=True)

    def compute_approximate_logits(self, waveforms: Array) -> Array:
        return self._run_model(waveforms, is_quantized=True)

    def _run_model(self, waveforms: Array, *, is_quantized: bool) -> Array:
        if is_tensor(waveforms) or not self._onnx_models:
            return self.pytorch_model.get_value().compute_logits(waveforms, is_quantized=is_quantized)
        model = self._onnx_models[is_quantized].get_value()
        inputs = [compute_input_values(waveform, is_normalized=self._is_normalized) for waveform in waveforms]
        return np.stack([model.compute_logits(input_values) for input_values in inputs])


@report_missing_pytorch()
def _load_pytorch_model(checkpoint: Checkpoint, device: str) -> PytorchCtcModel:
    from earguard.recognizers.ctc.pytorch_model import PytorchCtcModel

    return PytorchCtcModel(checkpoint, device)
