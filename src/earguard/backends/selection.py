"""The choice of a backend and a device. It imports PyTorch only if PyTorch may be used."""

import ctypes
import os
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Literal

from earguard.errors import UsageError
from earguard.optional_dependencies import import_pytorch

type BackendName = Literal["onnx", "pytorch"]

BACKEND_VARIABLE = "EARGUARD_BACKEND"


@dataclass(frozen=True)
class Backend:
    """Where inference runs. Gradients, and models without an ONNX graph, always run on PyTorch, on `device`."""

    name: BackendName
    device: str

    @property
    def is_onnx(self) -> bool:
        return self.name == "onnx"


def select_backend(device: str | None) -> Backend:
    """Return ONNX Runtime for the CPU if it is installed, and otherwise PyTorch, unless `EARGUARD_BACKEND` is set.

    Args:
        device: A PyTorch device name. The default is CUDA if PyTorch is installed and can use it.

    Raises:
        UsageError: `device` or the variable is invalid, or requires PyTorch, which is not installed.
    """
    requested_name = os.environ.get(BACKEND_VARIABLE, "").lower()
    if requested_name not in ("", "onnx", "pytorch"):
        raise UsageError(f"{BACKEND_VARIABLE}={requested_name!r} is invalid; valid values are onnx and pytorch")
    if not device:
        device = "cuda" if requested_name != "onnx" and _is_cuda_available() else "cpu"
    if device == "cpu" and requested_name != "pytorch" and find_spec("onnxruntime"):
        return Backend("onnx", device)
    if requested_name == "onnx":
        raise UsageError(f"{BACKEND_VARIABLE}=onnx requires onnxruntime and device='cpu'; got device={device!r}")
    import_pytorch()
    from earguard.backends.pytorch.device import select_device

    return Backend("pytorch", str(select_device(device)))


@cache
def _is_cuda_available() -> bool:
    # Importing PyTorch takes seconds, which a machine without the driver should not spend.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return find_spec("torch") is not None and bool(import_pytorch().cuda.is_available())
