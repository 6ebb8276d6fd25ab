"""Differentiable input features for Transformers CTC models."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from earguard.audio import SAMPLE_RATE
from earguard.dsp.spectral import compute_power
from earguard.errors import UsageError
from earguard.recognizers.ctc.wav2vec2 import compute_input_values

_MIN_SPECTRAL_SAMPLES = SAMPLE_RATE // 10
_VARIANCE_EPSILON = 1e-7

# Constants of SeamlessM4TFeatureExtractor, which follows Kaldi.
_KALDI_AMPLITUDE_SCALE = 2**15
_KALDI_WINDOW_SAMPLES = 400
_KALDI_HOP_SAMPLES = 160
_KALDI_FFT_SAMPLES = 512
_KALDI_PREEMPHASIS = 0.97
_KALDI_LOG_OFFSET = 2**-23
# A constant of ParakeetFeatureExtractor, which follows NeMo.
_NEMO_LOG_OFFSET = 2**-24


def compute_model_inputs(feature_extractor: Any, waveform: Tensor) -> dict[str, Tensor]:
    """Compute the output of a Transformers feature extractor, so that gradients reach the waveform.

    Args:
        feature_extractor: The feature extractor of the model.
        waveform: Shape (samples,). It is zero-padded if it is shorter than the model's minimum input.

    Returns:
        The keyword arguments of the model's forward pass, with a batch size of 1.

    Raises:
        UsageError: The waveform requires a gradient, and the feature extractor has no differentiable implementation.
    """
    if feature_extractor.model_input_names[0] == "input_values":
        return {"input_values": compute_input_values(waveform, is_normalized=feature_extractor.do_normalize)[None]}

    waveform = pad(waveform, (0, max(0, _MIN_SPECTRAL_SAMPLES - len(waveform))))
    batch = feature_extractor(waveform.detach().cpu().numpy(), sampling_rate=SAMPLE_RATE, return_tensors="pt")
    inputs = dict(batch.to(waveform.device))
    if waveform.requires_grad:
        inputs["input_features"] = _attach_gradient(inputs["input_features"], feature_extractor, waveform)
    return inputs


def _attach_gradient(features: Tensor, feature_extractor: Any, waveform: Tensor) -> Tensor:
    """Return `features` with the gradient of a differentiable reimplementation (a straight-through estimator)."""
    class_name = type(feature_extractor).__name__
    if class_name not in _DIFFERENTIABLE_EXTRACTORS:
        raise UsageError(
            f"cannot attack this model: {class_name} provides no gradients; "
            f"the supported spectral feature extractors are {', '.join(_DIFFERENTIABLE_EXTRACTORS)}"
        )
    surrogate = _DIFFERENTIABLE_EXTRACTORS[class_name](feature_extractor, waveform).flatten()
    surrogate = pad(surrogate, (0, features.numel() - len(surrogate))).view_as(features)
    return features + surrogate - surrogate.detach()


def _compute_kaldi_filter_bank(feature_extractor: Any, waveform: Tensor) -> Tensor:
    frames = (waveform * _KALDI_AMPLITUDE_SCALE).unfold(0, _KALDI_WINDOW_SAMPLES, _KALDI_HOP_SAMPLES)
    frames = frames - frames.mean(1, keepdim=True)
    frames = frames - _KALDI_PREEMPHASIS * torch.cat([frames[:, :1], frames[:, :-1]], 1)
    window = torch.as_tensor(feature_extractor.window).to(waveform)
    spectrum = torch.fft.rfft(frames * window, _KALDI_FFT_SAMPLES)
    mel_filters = torch.as_tensor(feature_extractor.mel_filters).to(waveform)
    return _compute_standardized_log_mel(spectrum, mel_filters, _KALDI_LOG_OFFSET)


def _compute_nemo_filter_bank(feature_extractor: Any, waveform: Tensor) -> Tensor:
    preemphasis = feature_extractor.preemphasis or 0
    waveform = waveform - preemphasis * pad(waveform[:-1], (1, 0))
    window = torch.hann_window(feature_extractor.win_length, periodic=False, device=waveform.device)
    spectrum = torch.stft(
        waveform,
        n_fft=feature_extractor.n_fft,
        hop_length=feature_extractor.hop_length,
        win_length=len(window),
        window=window,
        pad_mode="constant",
        return_complex=True,
    )
    mel_filters = feature_extractor.mel_filters.T.to(waveform)
    return _compute_standardized_log_mel(spectrum.T[:-1], mel_filters, _NEMO_LOG_OFFSET)


def _compute_standardized_log_mel(spectrum: Tensor, mel_filters: Tensor, log_offset: float) -> Tensor:
    """Map a (frames, bins) spectrum to (frames, bands) log energies, with zero mean and unit variance per band."""
    log_energies = (compute_power(spectrum) @ mel_filters + log_offset).log()
    return (log_energies - log_energies.mean(0)) / (log_energies.var(0) + _VARIANCE_EPSILON).sqrt()


_DIFFERENTIABLE_EXTRACTORS: dict[str, Callable[[Any, Tensor], Tensor]] = {
    "SeamlessM4TFeatureExtractor": _compute_kaldi_filter_bank,
    "ParakeetFeatureExtractor": _compute_nemo_filter_bank,
}
"""Keyed by the name of the Transformers class."""
