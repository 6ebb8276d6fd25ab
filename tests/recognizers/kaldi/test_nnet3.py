import numpy as np
import pytest
import torch

from earguard.errors import ModelError
from earguard.recognizers.kaldi.binary_reader import open_kaldi_file
from earguard.recognizers.kaldi.descriptors import Term, parse_descriptor
from earguard.recognizers.kaldi.nnet3 import read_network
from tests.helpers.kaldi import NETWORK_CONFIG, create_network_weights, serialize_network


def load_network(tmp_path, content):
    path = tmp_path / "final.raw"
    path.write_bytes(b"\0B" + content)
    with open_kaldi_file(path) as reader:
        return read_network(reader)


def compute_features(frames):
    return torch.sin(frames[None, :, None] * torch.arange(1, 6)) * 20


def compute_ivectors(frames):
    return torch.cos(frames[None, :, None] * torch.arange(1, 4))


def compute_expected_frame(frame):
    weights = create_network_weights()

    def compute_hidden(index):
        previous_features, next_features = compute_features(torch.tensor([index - 1, index + 1]))[0]
        inputs = np.concatenate([previous_features, next_features[1:3], compute_ivectors(torch.tensor([index]))[0, 0]])
        activations = np.maximum(0, weights["affine_weight"] @ inputs + weights["affine_bias"]).reshape(2, -1)
        return (2 * (activations - weights["mean"]) / np.sqrt(weights["variance"] + 0.001)).flatten()

    context = np.concatenate([compute_hidden(frame - 3), compute_hidden(frame + 3)])
    return 0.5 * compute_hidden(frame) + weights["tdnn_weight"] @ context


@pytest.mark.parametrize("frames", [range(1), range(7), range(0, 10, 2), range(0, 10, 3)], ids=str)
def test_compute_output_equals_frame_by_frame_evaluation(tmp_path, frames):
    network = load_network(tmp_path, serialize_network())
    output = network.compute_output({"input": compute_features, "ivector": compute_ivectors}, frames)
    np.testing.assert_allclose(output[0], [compute_expected_frame(frame) for frame in frames], atol=1e-4)


def test_read_network_right_context(tmp_path):
    assert load_network(tmp_path, serialize_network()).right_context == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(serialize_network().replace(b"Tdnn", b"Lstm"), "'LstmComponent' is not supported", id="component"),
        pytest.param(serialize_network(NETWORK_CONFIG.replace("=relu\n", "=tdnn\n")), "cycle", id="recurrence"),
        pytest.param(serialize_network(NETWORK_CONFIG.replace("=relu\n", "=absent\n")), "absent", id="unknown_node"),
        pytest.param(serialize_network()[:-200], "cannot read", id="truncated"),
    ],
)
def test_read_network_invalid_file(tmp_path, content, message):
    with pytest.raises(ModelError, match=message):
        load_network(tmp_path, content)


def test_parse_descriptor_nested():
    descriptor = parse_descriptor("Offset(Append(a, Sum(Offset(Scale(-2, b.c), -1), d-e)), 3)")
    assert descriptor == [[Term("a", 3)], [Term("b.c", 2, -2), Term("d-e", 3)]]


@pytest.mark.parametrize("text", ["", "Sum(a, b", "a b", "IfDefined(a)", "ReplaceIndex(input, t, 0)"])
def test_parse_descriptor_invalid(text):
    with pytest.raises(ValueError, match="descriptor"):
        parse_descriptor(text)
