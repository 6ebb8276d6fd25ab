import pytest
import torch
from torch import nn

from earguard.backends.pytorch.onednn_linear import OneDnnLinear, enable_onednn_linear, find_linear_layers

pytestmark = pytest.mark.skipif(
    not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()), reason="requires MKL and oneDNN"
)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 4, bias=False)).requires_grad_(False)


@pytest.mark.parametrize("row_count", [1, 100], ids=["mkl", "onednn"])
def test_enable_onednn_linear_preserves_output(model, row_count):
    inputs = torch.randn(row_count, 16)
    expected = model(inputs)
    enable_onednn_linear(model)
    torch.testing.assert_close(model(inputs), expected)


def test_enable_onednn_linear_preserves_input_gradient(model):
    inputs = torch.randn(100, 16, requires_grad=True)
    [expected] = torch.autograd.grad(model(inputs).sum(), inputs)
    enable_onednn_linear(model)
    [gradient] = torch.autograd.grad(model(inputs).sum(), inputs)
    assert torch.equal(gradient, expected)


def test_enable_onednn_linear_shares_parameters(model):
    expected = {name: id(parameter) for name, parameter in model.named_parameters()}
    enable_onednn_linear(model)
    assert {name: id(parameter) for name, parameter in model.named_parameters()} == expected


def test_find_linear_layers_includes_onednn_layers(model):
    enable_onednn_linear(model)
    layer_types = {name: type(layer) for name, layer in find_linear_layers(model).items()}
    assert layer_types == {"0": OneDnnLinear, "2": OneDnnLinear}
