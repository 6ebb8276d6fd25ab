"""A surrogate gradient for CTC Transformers that remains valid over a larger step.

The exact gradient is dominated by the attention weights and by paths through many layers, and both change within a
fraction of a step. The surrogate treats the attention weights as constants and scales down the gradient of each
feed-forward branch (the skip gradient method of Wu et al., "Skip Connections Matter", 2020). The forward pass is
unchanged.
"""

from typing import Any

from torch import Tensor, nn

from earguard.backends.pytorch.quantization import copy_with_shared_parameters

_BRANCH_GRADIENT_SCALE = 0.45
_QUERY_KEY_LAYER_NAMES = ("q_proj", "k_proj", "linear_q", "linear_k")
_BRANCH_OUTPUT_LAYER_NAMES = ("output_dense", "fc2")


def create_skip_gradient_model(model: Any) -> Any:
    """Return a copy of `model` that shares its parameters and backpropagates the surrogate gradient.

    Layers are matched by their names in Transformers. Any other layer keeps its exact gradient.
    """
    surrogate = copy_with_shared_parameters(model)
    for name, layer in surrogate.named_modules():
        if name.endswith(_QUERY_KEY_LAYER_NAMES):
            layer.register_forward_pre_hook(_detach_input)
        elif name.endswith(_BRANCH_OUTPUT_LAYER_NAMES):
            layer.register_forward_hook(_scale_output_gradient)
    return surrogate


def _detach_input(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].detach()


def _scale_output_gradient(layer: nn.Module, inputs: Any, output: Tensor) -> None:
    if output.requires_grad:
        output.register_hook(lambda gradient: _BRANCH_GRADIENT_SCALE * gradient)
