"""Device selection."""

import torch

from earguard.dsp.arrays import Array
from earguard.errors import UsageError


def select_device(name: str | None) -> torch.device:
    """Return the device `name`. The default is CUDA if it is available, and otherwise the CPU.

    Raises:
        UsageError: The name is invalid, or no tensor can be allocated on the device.
    """
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"cannot use device={name!r}: {str(error).splitlines()[0]}") from error
    return device


def to_tensor(values: Array, device: str | torch.device) -> torch.Tensor:
    """Move a tensor to `device` with its gradient, or copy a NumPy array there."""
    return values.to(device) if isinstance(values, torch.Tensor) else torch.tensor(values, device=device)
