"""Adapters for engines that decode outside PyTorch. None provides word costs, and only `kaldi` provides gradients."""
