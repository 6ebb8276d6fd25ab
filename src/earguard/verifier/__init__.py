"""The verifier: whisper-base with an adversarially trained encoder that requires no padding to 30 s."""

from pathlib import Path

BASE_MODEL = "openai/whisper-base"
"""The source of the decoder, the tokenizer and the position embeddings."""
WEIGHTS_FILENAME = "verifier.safetensors"
DEFAULT_WEIGHTS_PATH = Path(__file__).with_name(WEIGHTS_FILENAME)
