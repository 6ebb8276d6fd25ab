"""Checkpoint files, and forward passes on ONNX Runtime or PyTorch."""
