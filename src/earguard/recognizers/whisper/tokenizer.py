"""Whisper's special tokens, token suppression, and the mapping from tokens to words."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from earguard.backends.checkpoint import Checkpoint
from earguard.dsp.arrays import Array, convert_like, get_namespace
from earguard.errors import UsageError
from earguard.text.languages import get_language_code
from earguard.text.normalize import find_word_ranges, has_words, starts_with_unspaced_script

_BPE_SPACE = "\u0120"
"""The symbol for a space in byte-level BPE."""
_MIN_MULTILINGUAL_VOCABULARY_SIZE = 51_865


@dataclass(frozen=True)
class TokenizedText:
    """The tokens of a transcript. All three lists have one element for each token."""

    token_ids: list[int]
    word_indices: list[int]
    is_spoken: list[bool]
    """False for punctuation, except inside a number: 1.50 is not 150."""


class WhisperTokenizer:
    """A checkpoint's tokenizer, combined with its generation config.

    Attributes:
        language_token_ids: The token of each language code. It is empty for an English-only model.
        language: The fixed output language, or None if the model detects it.
        max_token_count: The number of decoder positions that remain after the prompt.
        alignment_heads: The (layer, head) pairs of the decoder whose cross-attention follows the audio.
    """

    def __init__(self, checkpoint: Checkpoint, language: str | None) -> None:
        model_config = checkpoint.read_json("config.json")
        generation_config = checkpoint.read_json("generation_config.json") or model_config
        self._tokenizer = _load_bpe_tokenizer(checkpoint)
        self.start_token_id: int = (
            generation_config.get("decoder_start_token_id") or model_config["decoder_start_token_id"]
        )
        self.end_token_id: int = self._tokenizer.token_to_id("<|endoftext|>")
        self.no_timestamps_token_id: int = self._tokenizer.token_to_id("<|notimestamps|>")
        self._transcribe_token_id: int = self._tokenizer.token_to_id("<|transcribe|>")
        if None in (self.end_token_id, self.no_timestamps_token_id, self._transcribe_token_id):
            raise checkpoint.create_error("the tokenizer lacks Whisper's special tokens")

        self.language_token_ids: dict[str, int] = {}
        self.language: str | None = "en"
        # Generation configs have no fixed schema, and older checkpoints omit several fields.
        forced_token_ids = _get_forced_token_ids(generation_config, model_config)
        has_multilingual_vocabulary = model_config["vocab_size"] >= _MIN_MULTILINGUAL_VOCABULARY_SIZE
        if generation_config.get("is_multilingual", has_multilingual_vocabulary):
            self.language_token_ids = self._find_language_tokens()
            self.language = language or self._find_preset_language(generation_config.get("language"), forced_token_ids)
        if language is not None and language not in self.supported_languages:
            raise UsageError(f"language={language!r} is not supported by this Whisper model")
        preset_task = generation_config.get("task")
        is_translation_forced = self._transcribe_token_id - 1 in forced_token_ids
        self.is_preset_to_translate: bool = preset_task == "translate" if preset_task else is_translation_forced
        self.is_preset_to_beam_search: bool = (generation_config.get("num_beams") or 1) > 1
        self.max_token_count: int = model_config["max_target_positions"] - len(self.build_prompt("en"))
        self.alignment_heads = _get_alignment_heads(generation_config, model_config)

        self._suppression_mask = np.zeros(model_config["vocab_size"], np.float32)
        self._suppression_mask[generation_config.get("suppress_tokens") or []] = -np.inf
        self._first_token_suppression_mask = self._suppression_mask.copy()
        self._first_token_suppression_mask[generation_config.get("begin_suppress_tokens") or []] = -np.inf

    @property
    def supported_languages(self) -> frozenset[str]:
        return frozenset(self.language_token_ids or ["en"])

    @property
    def no_speech_token_id(self) -> int:
        # Its name differs between checkpoints, but it always precedes <|notimestamps|>.
        return self.no_timestamps_token_id - 1

    def validate_language(self, language: str) -> None:
        """Raise `UsageError` unless `build_prompt` accepts `language`. An English-only model ignores it."""
        if self.language_token_ids and language not in self.language_token_ids:
            raise UsageError(f"language={language!r} is not supported by this Whisper model")

    def build_prompt(self, language: str) -> list[int]:
        """Return the tokens that start a transcription in `language`, without timestamps."""
        if not self.language_token_ids:
            return [self.start_token_id, self.no_timestamps_token_id]
        language_token_id = self.language_token_ids[language]
        return [self.start_token_id, language_token_id, self._transcribe_token_id, self.no_timestamps_token_id]

    def select_language_logits(self, start_logits: Array) -> Array:
        """Select the language tokens from the logits after the start token, in the order of `language_token_ids`."""
        return start_logits[list(self.language_token_ids.values())]

    def suppress_tokens(self, logits: Array, *, starts_text: bool) -> Array:
        """Set the logits of the tokens that decoding suppresses to -inf.

        Args:
            logits: Shape (steps, vocabulary).
            starts_text: Whether row 0 predicts the first token of the text, for which more tokens are suppressed.
        """
        masked_logits = logits + convert_like(self._suppression_mask, logits)
        if not starts_text:
            return masked_logits
        first_logits = logits[:1] + convert_like(self._first_token_suppression_mask, logits)
        return get_namespace(logits).concatenate([first_logits, masked_logits[1:]])

    def is_allowed_first_token(self, token_id: int) -> bool:
        return bool(self._first_token_suppression_mask[token_id] == 0)

    def encode(self, text: str) -> TokenizedText:
        """Tokenize a complete transcript as Whisper would output it, without special tokens."""
        # "<|" could be parsed as the start of a special token.
        text = text.replace("<|", "</").strip()
        if text and not starts_with_unspaced_script(text):
            text = " " + text
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        word_ends = [end for _, end in find_word_ranges(text)]
        last_word_index = len(word_ends) - 1
        word_indices = [min(bisect_left(word_ends, end), last_word_index) for _, end in encoding.offsets]
        is_spoken = [_is_spoken(text, start, end) for start, end in encoding.offsets]
        return TokenizedText(encoding.ids, word_indices, is_spoken)

    def decode(self, token_ids: list[int]) -> str:
        """Return the text of `token_ids`, ignoring special and timestamp tokens."""
        text_token_ids = [token_id for token_id in token_ids if token_id < self.end_token_id]
        text: str = self._tokenizer.decode(text_token_ids)
        return text.strip()

    def map_tokens_to_words(self, token_ids: list[int], words: list[str]) -> NDArray[np.intp]:
        """Return the index of the word in which each token starts, by byte offsets that exclude spaces."""
        word_ends = np.cumsum([len(word.encode()) for word in words])
        token_lengths = [self.count_text_bytes(token_id) for token_id in token_ids]
        token_starts = np.cumsum([0, *token_lengths])[:-1]
        return np.searchsorted(word_ends, token_starts, "right")

    def count_text_bytes(self, token_id: int) -> int:
        """Return the number of UTF-8 bytes that the token adds to the text, excluding spaces."""
        if token_id >= self.end_token_id:
            return 0
        return len(self._tokenizer.id_to_token(token_id).replace(_BPE_SPACE, ""))

    def _find_language_tokens(self) -> dict[str, int]:
        # The vocabulary has <|startoftranscript|>, the languages, <|translate|> and <|transcribe|>, in that order.
        translate_token_id = self._transcribe_token_id - 1
        return {
            self._tokenizer.id_to_token(token_id).removeprefix("<|").removesuffix("|>"): token_id
            for token_id in range(self.start_token_id + 1, translate_token_id)
        }

    def _find_preset_language(self, preset_language: str | None, forced_token_ids: list[int]) -> str | None:
        """Return the language that the configuration of a fine-tuned checkpoint forces, if any."""
        if preset_language:
            return get_language_code(preset_language.lower().strip("<|>"))
        for language, token_id in self.language_token_ids.items():
            if token_id in forced_token_ids:
                return language
        return None


def _load_bpe_tokenizer(checkpoint: Checkpoint) -> Any:
    """Load tokenizer.json or else the files of the older format, which many fine-tuned checkpoints have."""
    directory = checkpoint.directory
    try:
        if (directory / "tokenizer.json").exists():
            tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        else:
            vocabulary, merges = models.BPE.read_file(str(directory / "vocab.json"), str(directory / "merges.txt"))
            tokenizer = Tokenizer(models.BPE(vocabulary | checkpoint.read_json("added_tokens.json"), merges))
    except Exception as error:  # The library raises no more specific type.
        raise checkpoint.create_error(f"the tokenizer files are invalid: {error}") from error
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _get_forced_token_ids(generation_config: Mapping[str, Any], model_config: Mapping[str, Any]) -> list[int]:
    """Return the forced prompt tokens of the generation config or, as Transformers does, of the model config."""
    forced_decoder_ids = generation_config.get("forced_decoder_ids")
    if forced_decoder_ids is None:
        forced_decoder_ids = model_config.get("forced_decoder_ids")
    return [token_id for _, token_id in forced_decoder_ids or []]


def _get_alignment_heads(
    generation_config: Mapping[str, Any], model_config: Mapping[str, Any]
) -> list[tuple[int, int]]:
    """Return the configured heads, or else every head in the upper half of the decoder."""
    layer_count = model_config["decoder_layers"]
    valid_heads = [
        (layer, head) for layer, head in generation_config.get("alignment_heads") or [] if layer < layer_count
    ]
    head_indices = range(model_config["decoder_attention_heads"])
    return valid_heads or [(layer, head) for layer in range(layer_count // 2, layer_count) for head in head_indices]


def _is_spoken(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` contains a word, or lies between two digits."""
    is_inside_number = text[start - 1 : start].isdigit() and text[end : end + 1].isdigit()
    return has_words(text[start:end]) or is_inside_number
