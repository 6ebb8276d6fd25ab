"""Language identification, decoding, teacher-forced scoring and alignment on one Whisper encoder output."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from earguard.backends.whisper_network import DecoderKvCache, EncoderState, WhisperBackend
from earguard.dsp.softmax import compute_softmax
from earguard.recognizers.base import ScoredHypothesis, Transcript
from earguard.recognizers.whisper.decoding import DecodingResult, run_greedy_decoding
from earguard.recognizers.whisper.timing import compute_token_start_times
from earguard.recognizers.whisper.tokenizer import WhisperTokenizer
from earguard.text.normalize import split_words

# No speech is faster than this token limit, which bounds the time that a repetition loop can take.
_BASE_TOKEN_LIMIT = 10
_MAX_TOKENS_PER_S = 12
_TRUNCATED_TOKEN_COST_NATS = 20.0
"""The cost of a token beyond the decoder's last position."""
_PUNCTUATION_DISCOUNT_NATS = 2.0
"""Subtracted from the cost of a token that is not spoken."""


class WhisperEncodedAudio:
    """Implements `WhisperEncoding`."""

    def __init__(
        self, backend: WhisperBackend, tokenizer: WhisperTokenizer, encoder_state: EncoderState, duration_s: float
    ) -> None:
        self._backend = backend
        self._tokenizer = tokenizer
        self._encoder_state = encoder_state
        self._duration_s = duration_s
        self._hypotheses_by_language: dict[str, ScoredHypothesis] = {}

    def compute_language_probabilities(self) -> dict[str, float]:
        if not self._tokenizer.language_token_ids:
            return {"en": 1.0}
        probabilities = compute_softmax(self._tokenizer.select_language_logits(self._start_logits)).tolist()
        return dict(zip(self._tokenizer.language_token_ids, probabilities, strict=True))

    def compute_no_speech_probability(self) -> float:
        return float(compute_softmax(self._start_logits)[self._tokenizer.no_speech_token_id])

    def decode_tokens(self, language: str, max_token_count: int, draft_ids: Sequence[int] = ()) -> DecodingResult:
        """Decode up to `max_token_count` tokens greedily. `draft_ids` affects only the speed."""
        return run_greedy_decoding(
            self._backend, self._tokenizer, self._encoder_state, language, max_token_count, draft_ids
        )

    def decode_greedy(self, language: str, draft: str = "") -> ScoredHypothesis:
        """Decode the clip. The confidence of a word is the lowest probability among its tokens."""
        if language not in self._hypotheses_by_language:
            self._hypotheses_by_language[language] = self._decode_hypothesis(language, draft)
        return self._hypotheses_by_language[language]

    def _decode_hypothesis(self, language: str, draft: str) -> ScoredHypothesis:
        speech_token_limit = _BASE_TOKEN_LIMIT + round(_MAX_TOKENS_PER_S * self._duration_s)
        max_token_count = min(self._tokenizer.max_token_count, speech_token_limit)
        token_ids, logits = self.decode_tokens(language, max_token_count, self._tokenizer.encode(draft).token_ids)
        token_probabilities = compute_softmax(logits[: len(token_ids)]).max(1)
        text = self._tokenizer.decode(token_ids)
        words = split_words(text)
        # The extra element collects the tokens after the last word.
        confidence = np.ones(len(words) + 1)
        np.minimum.at(confidence, self._tokenizer.map_tokens_to_words(token_ids, words), token_probabilities)
        if len(token_ids) == max_token_count:
            confidence[_find_looping_words(words)] = 0
        return ScoredHypothesis(text, language, confidence[:-1])

    def compute_word_costs(self, transcript: Transcript) -> NDArray[np.float64]:
        """Sum, for each word, the log-likelihood ratios of the best token to its tokens under teacher forcing."""
        tokenized = self._tokenizer.encode(transcript.text)
        logits, _ = self._run_teacher_forcing(tokenized.token_ids, transcript.language)
        step_count = len(logits)
        target_ids = [*tokenized.token_ids, self._tokenizer.end_token_id]
        target_logits = logits[np.arange(step_count), target_ids[:step_count]]
        best_logits = self._tokenizer.suppress_tokens(logits, starts_text=False).max(1)
        token_costs = np.full(len(target_ids), _TRUNCATED_TOKEN_COST_NATS)
        token_costs[:step_count] = (best_logits - target_logits).clip(min=0)

        discounted_costs = (token_costs - _PUNCTUATION_DISCOUNT_NATS).clip(min=0)
        token_costs = np.where([*tokenized.is_spoken, True], token_costs, discounted_costs)
        end_of_text_index = len(split_words(transcript.text))
        return np.bincount([*tokenized.word_indices, end_of_text_index], token_costs).astype(np.float64)

    def align_words(self, transcript: Transcript) -> NDArray[np.float64]:
        tokenized = self._tokenizer.encode(transcript.text)
        logits, kv_cache = self._run_teacher_forcing(tokenized.token_ids, transcript.language)
        step_count = len(logits)
        token_starts_s = np.full(len(tokenized.token_ids) + 1, self._duration_s)
        token_starts_s[:step_count] = compute_token_start_times(
            self._tokenizer.alignment_heads, self._encoder_state, kv_cache, step_count, self._duration_s
        )
        word_indices = np.arange(len(split_words(transcript.text)))
        word_starts_s = token_starts_s[np.searchsorted(tokenized.word_indices, word_indices, "left")]
        word_ends_s = token_starts_s[np.searchsorted(tokenized.word_indices, word_indices, "right")]
        return np.stack([word_starts_s, word_ends_s], axis=1)

    @cached_property
    def _start_logits(self) -> NDArray[np.float32]:
        return self._backend.decode(self._encoder_state, [self._tokenizer.start_token_id], DecoderKvCache(), 1).ravel()

    def _run_teacher_forcing(self, token_ids: list[int], language: str) -> tuple[NDArray[np.float32], DecoderKvCache]:
        """Return the logits that predict each token and the one after the last, truncated to the decoder's length."""
        token_ids = token_ids[: self._tokenizer.max_token_count]
        input_ids = self._tokenizer.build_prompt(language) + token_ids
        kv_cache = DecoderKvCache()
        logits = self._backend.decode(self._encoder_state, input_ids, kv_cache, len(token_ids) + 1)
        return logits, kv_cache


def _find_looping_words(words: list[str]) -> list[int]:
    """Return the indices of the words that repeat an earlier bigram, and of the last word, which may be a loop."""
    seen_bigrams = set()
    word_indices = []
    for index, bigram in enumerate(pairwise(words), 1):
        if bigram in seen_bigrams:
            word_indices.append(index)
        seen_bigrams.add(bigram)
    return [*word_indices, len(words) - 1]
