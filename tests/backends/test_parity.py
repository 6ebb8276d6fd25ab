"""ONNX Runtime and PyTorch give the same results, up to rounding."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from earguard.backends.selection import BACKEND_VARIABLE, select_backend
from earguard.detectors.witness.transforms import RandomTransforms
from earguard.errors import UsageError
from earguard.recognizers.loading import load_recognizer
from tests.helpers.audio import CLEAN_AUDIO, LONG_CLIPS


@pytest.mark.slow
@pytest.mark.parametrize("fixture_name", ["whisper_tiny", "wav2vec2"])
def test_recognizer_backends_agree(request, monkeypatch, fixture_name):
    default_recognizer = request.getfixturevalue(fixture_name)
    monkeypatch.setenv(BACKEND_VARIABLE, "pytorch")
    pytorch_recognizer = load_recognizer(default_recognizer.name, device="cpu")
    recognizers = default_recognizer, pytorch_recognizer
    [transcript], [pytorch_transcript] = (recognizer.transcribe([CLEAN_AUDIO]) for recognizer in recognizers)
    assert transcript == pytorch_transcript
    np.testing.assert_allclose(transcript.logits, pytorch_transcript.logits, atol=0.02)

    encoding, pytorch_encoding = (recognizer.encode_audio(CLEAN_AUDIO) for recognizer in recognizers)
    edited = replace(transcript, text=transcript.text.lower().replace("young", "purple"))
    np.testing.assert_allclose(
        encoding.compute_word_costs(edited), pytorch_encoding.compute_word_costs(edited), atol=1, rtol=0.2
    )
    np.testing.assert_allclose(encoding.align_words(transcript), pytorch_encoding.align_words(transcript), atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("method_name", ["apply_gan_denoising", "apply_spectral_floor"])
def test_random_transforms_array_matches_tensor(method_name):
    """It also fails if the exported GAN is older than its weights."""
    clip = np.concatenate(LONG_CLIPS * 2)[:220_000]
    array_output, tensor_output = (
        getattr(RandomTransforms(waveform, np.random.default_rng(0), "cpu"), method_name)()
        for waveform in (clip, torch.tensor(clip))
    )
    assert array_output.dtype == np.float32
    np.testing.assert_allclose(array_output, tensor_output, atol=1e-3)


@pytest.mark.parametrize(("name", "device"), [("tensorrt", None), ("onnx", "cuda")])
def test_select_backend_invalid_variable(monkeypatch, name, device):
    monkeypatch.setenv(BACKEND_VARIABLE, name)
    with pytest.raises(UsageError, match=BACKEND_VARIABLE):
        select_backend(device)
