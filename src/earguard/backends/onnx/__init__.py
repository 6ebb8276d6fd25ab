"""Inference on ONNX Runtime. Graphs are built in memory from safetensors, so no converted file is stored."""

import os

# ONNX Runtime otherwise uploads usage events. It reads the variable once, when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
