"""What a wav2vec 2.0 checkpoint needs without Transformers: its input values and its character tokenizer."""

import re
from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import Any

from earguard.audio import MIN_SAMPLES
from earguard.backends.checkpoint import Checkpoint
from earguard.dsp.arrays import Array, pad_last_axis
from earguard.recognizers.ctc.tokenizer import CtcTokenizer

PARAMETER_PREFIXES = ("feature_projection.", "encoder.", "lm_head.")
"""Of the weight matrices. A checkpoint may also hold those of pretraining."""

_VARIANCE_EPSILON = 1e-7
_REQUIRED_CONFIG = {"model_type": "wav2vec2", "hidden_act": "gelu", "feat_extract_activation": "gelu"}
_ADAPTER_OPTIONS = ("add_adapter", "adapter_attn_dim")
_TOKENIZER_CLASS = "Wav2Vec2CTCTokenizer"
_DEFAULT_SPECIAL_TOKENS = {
    "pad_token": "<pad>",
    "unk_token": "<unk>",
    "bos_token": "<s>",
    "eos_token": "</s>",
    "word_delimiter_token": "|",
}
_SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[.?!,]|n't|'m|'s|'ve|'re)")


def is_standard_wav2vec2(checkpoint: Checkpoint) -> bool:
    """Return whether the checkpoint has no adapters, and a tokenizer with one token for each character."""
    config = checkpoint.read_json("config.json")
    if not _REQUIRED_CONFIG.items() <= config.items() or any(map(config.get, _ADAPTER_OPTIONS)):
        return False
    tokenizer_config = _read_tokenizer_config(checkpoint)
    regular_tokens = set(checkpoint.read_json("vocab.json")) - set(_get_special_tokens(tokenizer_config).values())
    has_characters = {len(token) for token in regular_tokens} == {1}
    return has_characters and tokenizer_config.get("tokenizer_class") in (None, _TOKENIZER_CLASS)


def compute_input_values(waveform: Array, *, is_normalized: bool) -> Array:
    """Pad a waveform of shape (samples,) to the model's minimum, and optionally standardize it."""
    waveform = pad_last_axis(waveform, 0, max(0, MIN_SAMPLES - len(waveform)))
    if not is_normalized:
        return waveform
    centered = waveform - waveform.mean()
    return centered / ((centered**2).mean() + _VARIANCE_EPSILON) ** 0.5


def load_character_tokenizer(checkpoint: Checkpoint, blank_id: int, language: str) -> CtcTokenizer:
    """Return the equivalent of `Wav2Vec2CTCTokenizer`."""
    config = _read_tokenizer_config(checkpoint)
    special_tokens = _get_special_tokens(config)
    vocabulary = checkpoint.read_json("vocab.json")
    texts_by_token = {
        special_tokens["pad_token"]: "",
        special_tokens["word_delimiter_token"]: config.get("replace_word_delimiter_char", " "),
    }
    token_ids = vocabulary | checkpoint.read_json("added_tokens.json")
    texts_by_id = {token_id: texts_by_token.get(token, token) for token, token_id in token_ids.items()}
    return CtcTokenizer(
        characters=frozenset(vocabulary) - set(special_tokens.values()),
        blank_id=blank_id,
        separator_id=vocabulary.get(special_tokens["word_delimiter_token"]),
        language=language,
        encode_word=partial(_encode_characters, vocabulary),
        decode_frames=partial(_decode_frames, texts_by_id, special_tokens["unk_token"], config),
    )


def _read_tokenizer_config(checkpoint: Checkpoint) -> dict[str, Any]:
    return checkpoint.read_json("tokenizer_config.json") | checkpoint.read_json("special_tokens_map.json")


def _get_special_tokens(config: Mapping[str, Any]) -> dict[str, str]:
    tokens = {name: config.get(name) or default for name, default in _DEFAULT_SPECIAL_TOKENS.items()}
    return {name: token["content"] if isinstance(token, dict) else token for name, token in tokens.items()}


def _encode_characters(vocabulary: Mapping[str, int], word: str) -> list[int]:
    return [vocabulary[character] for character in word]


def _decode_frames(
    texts_by_id: Mapping[int, str], unknown_text: str, config: Mapping[str, Any], token_ids: list[int]
) -> str:
    text = "".join(texts_by_id.get(token_id, unknown_text) for token_id, _ in groupby(token_ids)).strip()
    if config.get("do_lower_case"):
        text = text.lower()
    if config.get("clean_up_tokenization_spaces"):
        text = _SPACE_BEFORE_PUNCTUATION.sub("", text.replace(" ' ", "'"))
    return text
