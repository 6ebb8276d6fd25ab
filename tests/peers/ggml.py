"""Conversion of a Whisper checkpoint for whisper.cpp."""

import re
import struct
from pathlib import Path

import numpy as np
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration, WhisperTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

from earguard.atomic_write import open_atomic

_GGML_MAGIC = 0x67676D6C
_HEADER_FIELDS = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"),
)
# Applied in order, they convert a tensor name of Transformers to that of OpenAI's checkpoints.
_NAME_SUBSTITUTIONS = (
    (r"\.layers\.", ".blocks."),
    (r"final_layer_norm", "mlp_ln"),
    (r"_layer_norm", "_ln"),
    (r"self_attn", "attn"),
    (r"encoder_attn", "cross_attn"),
    (r"q_proj", "query"),
    (r"k_proj", "key"),
    (r"v_proj", "value"),
    (r"out_proj", "out"),
    (r"fc1", "mlp.0"),
    (r"fc2", "mlp.2"),
    (r"^encoder\.layer_norm", "encoder.ln_post"),
    (r"^decoder\.layer_norm", "decoder.ln"),
    (r"embed_positions\.weight", "positional_embedding"),
    (r"embed_tokens", "token_embedding"),
)


def convert_to_ggml(model_name: str, output_path: Path) -> None:
    """Write a Whisper checkpoint of Transformers in whisper.cpp's float16 format."""
    model = WhisperForConditionalGeneration.from_pretrained(model_name, use_safetensors=True)
    mel_filters = np.asarray(WhisperFeatureExtractor.from_pretrained(model_name).mel_filters, "<f4").T
    tokenizer = WhisperTokenizer.from_pretrained(model_name)
    bytes_by_symbol = {symbol: byte for byte, symbol in bytes_to_unicode().items()}
    tokens = tokenizer.convert_ids_to_tokens(list(range(tokenizer.eos_token_id)))
    with open_atomic(output_path) as file:
        file.write(_pack_integers(_GGML_MAGIC, *(getattr(model.config, name) for name in _HEADER_FIELDS), 1))
        file.write(_pack_integers(*mel_filters.shape) + mel_filters.tobytes())
        file.write(_pack_integers(len(tokens)))
        for token in tokens:
            file.write(_pack_integers(len(token)) + bytes(bytes_by_symbol[symbol] for symbol in token))
        for name, tensor in model.model.state_dict().items():
            for pattern, replacement in _NAME_SUBSTITUTIONS:
                name = re.sub(pattern, replacement, name)
            is_float16 = tensor.ndim > 1 and "positional" not in name
            shape = (len(tensor), 1) if "conv" in name and tensor.ndim == 1 else tuple(tensor.shape)
            file.write(_pack_integers(len(shape), len(name), is_float16, *reversed(shape)) + name.encode())
            file.write(tensor.numpy().astype("<f2" if is_float16 else "<f4").tobytes())


def _pack_integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)
