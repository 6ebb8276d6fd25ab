"""DeepSpeech training. The command line imports these defaults, so this module must not import PyTorch."""

DEFAULT_STEP_COUNT = 7000
DEFAULT_WIDTH = 384
DEFAULT_BATCH_SIZE = 8
WEIGHTS_FILENAME = "deepspeech.safetensors"
