"""Mixed precision (bfloat16 autocast), for computations that need not be exact: training and attack gradients."""

import torch


def get_autocast_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, and otherwise float32, which is much faster than emulation."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def enable_autocast(device: torch.device, *, enabled: bool = True) -> torch.autocast:
    """Return a context that autocasts to bfloat16 if `enabled` is set and `device` supports it natively."""
    if enabled and get_autocast_dtype(device) is torch.bfloat16:
        return torch.autocast(device.type, torch.bfloat16)
    return torch.autocast("cpu", torch.bfloat16, enabled=False)
