"""Scoring and greedy decoding with the verifier, and with the unmodified Whisper model that it is distilled from."""

import copy
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import WhisperForConditionalGeneration, WhisperTokenizer

from earguard.audio import MAX_SEGMENT_SAMPLES
from earguard.backends.checkpoint import fetch_checkpoint
from earguard.backends.pytorch.loading import load_component, load_model
from earguard.dsp.mel import convert_to_log_mel
from earguard.errors import ModelError
from earguard.text.languages import normalize_language_code
from earguard.verifier import BASE_MODEL, DEFAULT_WEIGHTS_PATH
from earguard.verifier.features import compute_features, compute_mel_power, normalize_level
from earguard.verifier.network import KeyValues, project_encoder_states, run_decoder, run_encoder
from earguard.verifier.weights import POSITION_EMBEDDING_KEY, load_weights, validate_weights

PROMPT_LENGTH = 4
"""The start, language, task and no-timestamps tokens that precede a text."""
LANGUAGE_INDEX = 1
"""The index of the language token in the prompt."""

_MATRIX_ALIGNMENT = 64
_UNKNOWN_LANGUAGE_ID = -1
_BASE_TOKEN_LIMIT = 10
_MAX_TOKENS_PER_S = 7
_ENCODER_STATES_PER_S = 50


class BaseWhisper:
    """A frozen multilingual Whisper model, whose decoder accepts encoder states of any duration.

    A token tensor has shape (clips, tokens). Each row is the prompt and the text, padded with `end_id`.
    """

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.encoder = model.model.encoder
        self.decoder = model.model.decoder
        self.tokenizer = tokenizer
        self.device: torch.device = model.device
        self.end_id: int = tokenizer.eos_token_id
        self.vocabulary_size: int = model.config.vocab_size
        self._generation_config = model.generation_config
        self._language_ids = torch.tensor(sorted(model.generation_config.lang_to_id.values()), device=self.device)
        # Half-precision matrix products on CUDA are several times slower for an unaligned row count.
        padding_row_count = -self.vocabulary_size % _MATRIX_ALIGNMENT
        self._output_embedding = functional.pad(self.decoder.embed_tokens.weight, (0, 0, 0, padding_row_count))
        self._suppression_bias = torch.zeros(self.vocabulary_size, device=self.device)
        self._suppression_bias[model.generation_config.suppress_tokens] = -math.inf
        self._suppression_bias[self.end_id + 1 :] = -math.inf

    @classmethod
    def load(cls, device: torch.device, dtype: torch.dtype = torch.float32) -> Self:
        """Load whisper-base."""
        checkpoint = fetch_checkpoint(BASE_MODEL)
        model = load_model(WhisperForConditionalGeneration, checkpoint, device).to(dtype)
        return cls(model, load_component(WhisperTokenizer, checkpoint))

    def encode(self, waveforms: Tensor, lengths: Tensor) -> Tensor:
        """Return the unmodified encoder's states for the normalized waveforms, padded to 30 s."""
        padded = functional.pad(normalize_level(waveforms, lengths), (0, MAX_SEGMENT_SAMPLES - waveforms.shape[1]))
        return run_encoder(
            self.encoder, torch.stack([convert_to_log_mel(power) for power in compute_mel_power(padded)])
        )

    def tokenize_texts(self, texts: Sequence[str], languages: Sequence[str]) -> Tensor:
        """Return the token tensor of `texts`. Each row ends with at least one `end_id`."""
        rows = []
        for text, language in zip(texts, languages, strict=True):
            text_ids = self.tokenizer.encode(
                f" {text.strip()}".rstrip(), add_special_tokens=False, split_special_tokens=True
            )
            rows.append(torch.tensor([*self._create_prompt(language), *text_ids, self.end_id]))
        return pad_sequence(rows, batch_first=True, padding_value=self.end_id).to(self.device)

    def decode_tokens(self, tokens: Tensor) -> list[str]:
        """Return the text of each row."""
        rows = tokens[:, PROMPT_LENGTH:].tolist()
        texts = self.tokenizer.batch_decode(rows, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return [text.strip() for text in texts]

    def get_languages(self, tokens: Tensor) -> list[str]:
        """Return the language code in the prompt of each row."""
        language_tokens = self.tokenizer.convert_ids_to_tokens(tokens[:, LANGUAGE_INDEX].tolist())
        return [token.strip("<|>") for token in language_tokens]

    def compute_decoder_states(self, encoder_states: Tensor, tokens: Tensor) -> Tensor:
        """Return the teacher-forced decoder states. The state at index `i` predicts `tokens[:, i + 1]`."""
        return run_decoder(self.decoder, project_encoder_states(self.decoder, encoder_states), tokens[:, :-1])

    def compute_logits(self, decoder_states: Tensor) -> Tensor:
        """Return float32 logits over the vocabulary, in the last dimension."""
        return functional.linear(decoder_states, self._output_embedding)[..., : self.vocabulary_size].float()

    def compute_text_nll(self, encoder_states: Tensor, tokens: Tensor) -> Tensor:
        """Return the negative log-likelihood in nats of each row's text and its first `end_id`, shape (clips,)."""
        decoder_states = self.compute_decoder_states(encoder_states, tokens)[:, PROMPT_LENGTH - 1 :]
        log_probabilities = self.compute_logits(decoder_states).log_softmax(2)
        token_nll = -log_probabilities.gather(2, tokens[:, PROMPT_LENGTH:, None])[..., 0]
        is_scored = tokens[:, PROMPT_LENGTH - 1 : -1] != self.end_id
        return torch.where(is_scored, token_nll, 0).sum(1)

    @torch.no_grad()
    def decode_greedy(
        self, encoder_states: Tensor, languages: Sequence[str | None], duration_s: float | None = None
    ) -> Tensor:
        """Return the token tensor of the greedy transcripts.

        Args:
            encoder_states: Shape (clips, frames, width).
            languages: The language of each clip, or None to detect it.
            duration_s: Sets the token limit. The default is the duration of `encoder_states`. A row that reaches the
                limit, usually in a repetition loop, does not end with `end_id`.
        """
        duration_s = duration_s or encoder_states.shape[1] / _ENCODER_STATES_PER_S
        cross_attention = project_encoder_states(self.decoder, encoder_states)
        prompts = torch.tensor([self._create_prompt(language) for language in languages], device=self.device)
        if None in languages:
            language_ids = prompts[:, LANGUAGE_INDEX]
            detected_ids = self._detect_language_ids(cross_attention, prompts)
            prompts[:, LANGUAGE_INDEX] = torch.where(language_ids == _UNKNOWN_LANGUAGE_ID, detected_ids, language_ids)

        columns = [prompts]
        cache: dict[int, KeyValues] = {}
        is_finished = torch.zeros(len(prompts), dtype=torch.bool, device=self.device)
        for token_index in range(_BASE_TOKEN_LIMIT + math.ceil(_MAX_TOKENS_PER_S * duration_s)):
            decoder_states = run_decoder(self.decoder, cross_attention, columns[-1], cache)
            logits = self.compute_logits(decoder_states[:, -1]) + self._suppression_bias
            if token_index == 0:
                logits[:, self._generation_config.begin_suppress_tokens] = -math.inf
            next_ids = logits.argmax(1).masked_fill(is_finished, self.end_id)
            columns.append(next_ids[:, None])
            is_finished = next_ids == self.end_id
            if is_finished.all():
                break
        return torch.cat(columns, 1)

    def _create_prompt(self, language: str | None) -> list[int]:
        config = self._generation_config
        language_id = _UNKNOWN_LANGUAGE_ID
        if language is not None:
            language_token = f"<|{normalize_language_code(language)}|>"
            if language_token not in config.lang_to_id:
                raise ModelError(f"{BASE_MODEL} does not support the language {language!r}")
            language_id = config.lang_to_id[language_token]
        task_id = config.task_to_id["transcribe"]
        return [config.decoder_start_token_id, language_id, task_id, config.no_timestamps_token_id]

    def _detect_language_ids(self, cross_attention: list[KeyValues], prompts: Tensor) -> Tensor:
        decoder_states = run_decoder(self.decoder, cross_attention, prompts[:, :LANGUAGE_INDEX])
        language_logits = self.compute_logits(decoder_states[:, -1])[:, self._language_ids]
        return self._language_ids[language_logits.argmax(1)]


class Verifier:
    """The adversarially trained encoder. Pass its states to the decoding and scoring methods of `whisper`.

    Args:
        whisper: Supplies the architecture, the position embeddings, the device and the dtype. It is not modified.
        weights: The result of `load_weights` or of `get_encoder_weights`.

    Raises:
        ModelError: The names or shapes of `weights` are not those of the encoder.
    """

    def __init__(self, whisper: BaseWhisper, weights: Mapping[str, Tensor]) -> None:
        self.whisper = whisper
        self.encoder = copy.deepcopy(whisper.encoder)
        restore_encoder_weights(self.encoder, weights)

    @classmethod
    def load(cls, device: torch.device, path: Path = DEFAULT_WEIGHTS_PATH) -> Self:
        """Load the weights file or training output directory at `path`, in float32."""
        weights = load_weights(path)
        return cls(BaseWhisper.load(device), weights)

    def encode(self, waveforms: Tensor, lengths: Tensor) -> Tensor:
        """Return the encoder states. They are differentiable with respect to `waveforms`.

        Args:
            waveforms: Shape (clips, samples), zero-padded to the duration that `select_padded_duration_s` returns.
            lengths: The unpadded length of each clip, in samples.
        """
        mel_power = compute_mel_power(normalize_level(waveforms, lengths))
        return run_encoder(self.encoder, compute_features(mel_power))


def get_encoder_weights(encoder: Any) -> dict[str, Tensor]:
    """Return the trainable weights of a Whisper encoder: all but the position embeddings."""
    return {name: weight for name, weight in encoder.state_dict().items() if name != POSITION_EMBEDDING_KEY}


def restore_encoder_weights(encoder: Any, weights: Mapping[str, Tensor]) -> None:
    """Copy `weights` into `encoder`, or raise `ModelError` if their names or shapes differ from its own."""
    validate_weights(weights, {name: tuple(weight.shape) for name, weight in encoder.state_dict().items()})
    encoder.load_state_dict(weights, strict=False)
