"""A differentiable reimplementation of Vosk's feature pipeline and nnet3 acoustic model, read from the model files."""
