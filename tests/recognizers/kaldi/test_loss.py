from unittest.mock import Mock

import numpy as np
import pytest
import torch

from earguard.recognizers.base import Transcript
from earguard.recognizers.kaldi.loss import AlignmentLoss, DifferentiableModel


@pytest.fixture
def waveforms():
    return 0.05 * torch.from_numpy(np.random.default_rng(0).standard_normal((2, 4000), np.float32))


def create_loss(model_directory, decode_clip):
    return AlignmentLoss(DifferentiableModel(model_directory), Transcript("Two, one.", "en"), 1.0, decode_clip)


def test_loss_decreases_along_negative_gradient(model_directory, waveforms):
    compute_loss = create_loss(model_directory, lambda clip: "")
    initial_loss = compute_loss(waveforms.requires_grad_()).loss
    [gradient] = torch.autograd.grad(initial_loss.sum(), waveforms)
    assert (compute_loss(waveforms - 0.001 * gradient.sign()).loss < initial_loss).all()


def test_matches_target_comes_from_decoder(model_directory, waveforms):
    compute_loss = create_loss(model_directory, Mock(side_effect=["one two", "two one"]))
    assert compute_loss(waveforms).matches_target == [False, True]


@pytest.mark.parametrize(("text", "expected_decode_count"), [("two one", 12), ("one", 2)])
def test_decoding_is_throttled_only_after_mismatch(model_directory, waveforms, text, expected_decode_count):
    decode_clip = Mock(return_value=text)
    compute_loss = create_loss(model_directory, decode_clip)
    for _ in range(12):
        compute_loss(waveforms[:1])
    assert decode_clip.call_count == expected_decode_count


def test_loss_accepts_changed_batch_shape(model_directory, waveforms):
    compute_loss = create_loss(model_directory, lambda clip: "")
    compute_loss(waveforms[:1, :3000])
    expected = create_loss(model_directory, lambda clip: "")(waveforms).loss
    assert torch.equal(compute_loss(waveforms).loss, expected)
