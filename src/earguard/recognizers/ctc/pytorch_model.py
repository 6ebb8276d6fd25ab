"""Any CTC model of Transformers, on PyTorch."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoFeatureExtractor, AutoModelForCTC, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_CTC_MAPPING_NAMES

from earguard.backends.checkpoint import Checkpoint
from earguard.backends.pytorch.device import to_tensor
from earguard.backends.pytorch.loading import load_component, load_model
from earguard.backends.pytorch.onednn_linear import enable_onednn_linear
from earguard.backends.pytorch.precision import enable_autocast
from earguard.backends.pytorch.quantization import ModelVariants
from earguard.backends.pytorch.skip_gradient import create_skip_gradient_model
from earguard.backends.pytorch.wav2vec2_feature_encoder import optimize_for_inference
from earguard.dsp.arrays import Array
from earguard.errors import ModelError, UsageError
from earguard.lazy import Lazy
from earguard.recognizers.ctc.features import compute_model_inputs
from earguard.recognizers.ctc.tokenizer import CtcTokenizer
from earguard.recognizers.fingerprint import compute_model_fingerprint


class PytorchCtcModel:
    """The variants of one model. Its methods take waveforms of shape (clips, samples)."""

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self._checkpoint = checkpoint
        self._device = device
        self._feature_extractor = load_component(AutoFeatureExtractor, checkpoint)
        self.variants = ModelVariants(partial(_load_optimized_model, checkpoint, device), device)
        self._skip_gradient_model = Lazy(lambda: create_skip_gradient_model(self.variants.bfloat16.get_value()))

    def compute_fingerprint(self) -> str:
        """Load another instance, because the optimization reshapes convolution kernels to matrices."""
        return compute_model_fingerprint(load_model(AutoModelForCTC, self._checkpoint, "cpu").parameters())

    def load_tokenizer(self, blank_id: int, language: str) -> CtcTokenizer:
        return CtcTokenizer.from_transformers(load_component(AutoTokenizer, self._checkpoint), blank_id, language)

    def compute_logits(self, waveforms: Array, *, is_quantized: bool = False, is_surrogate: bool = False) -> Tensor:
        """`is_quantized` applies if `waveforms` requires no gradient, and `is_surrogate` if it does."""
        waveforms = to_tensor(waveforms, self._device)
        if waveforms.requires_grad:
            model = self._skip_gradient_model if is_surrogate else self.variants.bfloat16
        else:
            model = self.variants.int8 if is_quantized else self.variants.float32
        clip_inputs = [compute_model_inputs(self._feature_extractor, waveform) for waveform in waveforms]
        batch = {key: torch.cat([inputs[key] for inputs in clip_inputs]) for key in clip_inputs[0]}
        with enable_autocast(waveforms.device, enabled=waveforms.requires_grad):
            logits: Tensor = model.get_value()(**batch).logits
        return logits.float()

    def extract_convolutional_features(self, waveform: Tensor) -> Tensor:
        """Return the input of the Transformer in a model like wav2vec 2.0, shape (frames, hidden size).

        It is computed in int8, unless `waveform`, shape (samples,), requires a gradient.
        """
        base_model = (self.variants.float32 if waveform.requires_grad else self.variants.int8).get_value().base_model
        inputs = compute_model_inputs(self._feature_extractor, waveform.to(self._device))
        features = base_model.feature_extractor(inputs["input_values"]).mT
        projected_batch: Tensor = base_model.feature_projection(features)[0]
        return projected_batch[0]


def validate_architecture(checkpoint: Checkpoint, language: str) -> None:
    """Reject an unknown model type, and a language that a model with adapters would silently transcribe as English."""
    name = checkpoint.name
    config = checkpoint.read_json("config.json")
    if config.get("model_type") not in MODEL_FOR_CTC_MAPPING_NAMES:
        raise ModelError(
            f"{name!r} has model_type={config.get('model_type')!r}; only Whisper and CTC models are supported"
        )
    if language != "en" and config.get("adapter_attn_dim") is not None:
        tokenizer = load_component(AutoTokenizer, checkpoint)
        # A checkpoint that was fine-tuned for one language has only that vocabulary.
        if tokenizer.target_lang is not None and len(tokenizer.vocab) > 1:
            raise UsageError(
                f"language={language!r} is not supported: {name!r} has one adapter per language, and only its "
                f"default, {tokenizer.target_lang!r}, is loaded. Check its output with --transcript instead"
            )


@torch.inference_mode(False)
def _load_optimized_model(checkpoint: Checkpoint, device: str) -> Any:
    model = load_model(AutoModelForCTC, checkpoint, device)
    optimize_for_inference(model)
    enable_onednn_linear(model)
    return model
