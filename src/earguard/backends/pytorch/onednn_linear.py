"""A linear layer that runs large float32 matrix multiplications on oneDNN.

PyTorch dispatches them to MKL, whose code path for AMD processors is up to three times as slow.
"""

import torch
from torch import Tensor, nn

_MIN_ROW_COUNT = 48


class OneDnnLinear(nn.Linear):
    """A replacement for a frozen `nn.Linear` on the CPU. It shares that layer's parameters."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight = layer.weight
        self.bias = layer.bias
        self.train(layer.training)

    def forward(self, inputs: Tensor) -> Tensor:
        is_float32 = inputs.dtype is self.weight.dtype is torch.float32 and not torch.is_autocast_enabled("cpu")
        is_large = inputs.numel() >= _MIN_ROW_COUNT * inputs.shape[-1]
        if not is_float32 or not is_large or inputs.requires_grad:
            return super().forward(inputs)
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
        return outputs


def enable_onednn_linear(model: nn.Module) -> None:
    """Replace the CPU linear layers of a frozen model in place, if PyTorch was built with both MKL and oneDNN."""
    if not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()):
        return
    for name, layer in find_linear_layers(model).items():
        if layer.weight.is_cpu:
            model.set_submodule(name, OneDnnLinear(layer))


def find_linear_layers(model: nn.Module) -> dict[str, nn.Linear]:
    """Return the standard linear layers by name. Other subclasses are excluded, as they may compute something else."""
    return {
        name: layer for name, layer in model.named_modules() if type(layer) is nn.Linear or type(layer) is OneDnnLinear
    }
