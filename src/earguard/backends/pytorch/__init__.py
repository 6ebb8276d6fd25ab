"""The PyTorch runtime: model loading, device selection, reduced precision and CPU kernels."""
