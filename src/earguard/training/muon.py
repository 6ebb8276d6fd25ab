"""The Muon optimizer (Jordan et al., 2024). `torch.optim.Muon` always uses bfloat16, which many CPUs must emulate."""

from collections.abc import Iterable

import torch
from torch import Tensor

from earguard.backends.pytorch.precision import get_autocast_dtype

_MOMENTUM = 0.9
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_ITERATION_COUNT = 5
_ADAM_UPDATE_RMS = 0.2


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with an orthogonalized update, for weight matrices.

    The update is scaled to the typical RMS of Adam's, so both take the same learning rate. It is 0 until the caller
    sets `param_groups[0]["lr"]`.
    """

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.mul_(_MOMENTUM).add_(matrix.grad)
            update_scale = _ADAM_UPDATE_RMS * max(matrix.shape) ** 0.5
            update = _orthogonalize_matrix(matrix.grad + _MOMENTUM * momentum) * update_scale
            matrix -= group["lr"] * (update + group["weight_decay"] * matrix)


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Set all singular values to about 1, by a quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = (matrix / (matrix.norm() + 1e-12)).to(get_autocast_dtype(matrix.device))
    for _ in range(_NEWTON_SCHULZ_ITERATION_COUNT):
        gram = matrix @ matrix.T
        gram_polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, gram_polynomial, matrix, beta=linear)
    return matrix
