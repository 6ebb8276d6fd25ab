"""Detection of the platform that generated the snapshots, on which floating-point results are reproducible."""

import hashlib
from functools import cache

import torch
from torch.nn import functional

from tests.regression.snapshots import load_snapshot


def hash_kernel_outputs():
    """Hash the outputs of common kernels, whose last bits depend on the instruction set and the math libraries."""
    inputs = torch.rand(256, 512, generator=torch.Generator().manual_seed(0))
    outputs = [
        inputs @ inputs.T,
        torch.fft.rfft(inputs).abs(),
        functional.conv1d(inputs[None], inputs.reshape(64, 256, 8)),
        functional.gelu(functional.layer_norm(inputs, [512])).log_softmax(1),
    ]
    return hashlib.sha256(b"".join(output.numpy().tobytes() for output in outputs)).hexdigest()[:16]


@cache
def is_reference_platform():
    """Return whether the PyTorch version, instruction set and thread count are those of the snapshots."""
    platform = {
        "torch": torch.__version__.partition("+")[0],
        "cpu_capability": torch.backends.cpu.get_cpu_capability(),
        "has_cuda": torch.cuda.is_available(),
        "thread_count": torch.get_num_threads(),
        "kernel_hash": hash_kernel_outputs(),
    }
    return platform == load_snapshot("reference_platform", "platform", platform)
