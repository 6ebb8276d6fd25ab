"""Decoding, scoring and alignment on the emissions of a CTC model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earguard.recognizers.base import ScoredHypothesis, Transcript
from earguard.recognizers.ctc.alignment import count_required_frames, find_viterbi_path, interleave_blanks
from earguard.recognizers.ctc.tokenizer import CtcTokenizer
from earguard.text.normalize import split_words

_UNALIGNED_LABEL_COST_NATS = 10.0


@dataclass(frozen=True)
class _Alignment:
    """A forced alignment. Blank frames belong to the next word, and trailing ones to the index `word_count`."""

    word_count: int
    frame_word_indices: NDArray[np.intp]
    frame_token_ids: NDArray[np.intp]
    frame_log_probabilities: NDArray[np.float32]
    """Of the aligned token in each frame."""
    unaligned_word_indices: NDArray[np.intp]
    """The word of each label that does not fit into the frames of the clip."""


class CtcEmissions:
    """The log-probabilities of one clip, shape (frames, vocabulary). Implements `EncodedAudio`."""

    def __init__(self, tokenizer: CtcTokenizer, log_probabilities: NDArray[np.float32], duration_s: float) -> None:
        self._tokenizer = tokenizer
        self._greedy_text = tokenizer.decode_frames(log_probabilities.argmax(axis=1).tolist())
        self._frame_s = duration_s / len(log_probabilities)
        self._log_probabilities = log_probabilities.copy()
        if tokenizer.separator_id is not None:
            # Word boundaries are not audible ("any one" and "anyone"), so the separator counts as a blank.
            self._log_probabilities[:, tokenizer.blank_id] = np.logaddexp(
                log_probabilities[:, tokenizer.blank_id], log_probabilities[:, tokenizer.separator_id]
            )

    def decode_greedy(self, language: str, draft: str = "") -> ScoredHypothesis:
        """Return the best-path transcript. The confidence of a word is the lowest probability among its frames."""
        alignment = self._align_text(self._greedy_text)
        confidence = np.ones(alignment.word_count + 1)
        np.minimum.at(confidence, alignment.frame_word_indices, np.exp(alignment.frame_log_probabilities))
        return ScoredHypothesis(self._greedy_text, self._tokenizer.language, confidence[:-1])

    def compute_word_costs(self, transcript: Transcript) -> NDArray[np.float64]:
        """Sum, over the frames of each word, the log-likelihood ratios of the best token to the aligned token."""
        alignment = self._align_text(transcript.text)
        frame_costs = self._log_probabilities.max(axis=1) - alignment.frame_log_probabilities
        word_costs = np.zeros(alignment.word_count + 1)
        np.add.at(word_costs, alignment.frame_word_indices, frame_costs)
        np.add.at(word_costs, alignment.unaligned_word_indices, _UNALIGNED_LABEL_COST_NATS)
        return word_costs

    def align_words(self, transcript: Transcript) -> NDArray[np.float64]:
        """Return each word's start and end in seconds. A word without frames is empty, at the previous word's end."""
        alignment = self._align_text(transcript.text)
        label_frames = np.flatnonzero(alignment.frame_token_ids != self._tokenizer.blank_id)
        frame_ranges = np.zeros((alignment.word_count, 2))
        end_frame = 0
        for word_index in range(alignment.word_count):
            word_frames = label_frames[alignment.frame_word_indices[label_frames] == word_index]
            start_frame = end_frame
            if len(word_frames) > 0:
                start_frame = word_frames[0]
                end_frame = word_frames[-1] + 1
            frame_ranges[word_index] = start_frame, end_frame
        return frame_ranges * self._frame_s

    def _align_text(self, text: str) -> _Alignment:
        """Align the longest prefix of the labels of `text` that fits into the clip."""
        labels, word_indices = self._tokenizer.encode_words(text, hint=self._greedy_text, with_separators=False)
        frame_count = len(self._log_probabilities)
        aligned_count = min(len(labels), frame_count)
        while count_required_frames(labels[:aligned_count]) > frame_count:
            aligned_count -= 1
        state_token_ids = interleave_blanks(labels[:aligned_count], self._tokenizer.blank_id)
        path = find_viterbi_path(self._log_probabilities, state_token_ids)

        word_count = len(split_words(text))
        # Each label has two states: the blank before it, and the label itself.
        state_word_indices = np.array([*word_indices[:aligned_count], word_count], np.intp).repeat(2)
        frame_token_ids = state_token_ids[path]
        return _Alignment(
            word_count=word_count,
            frame_word_indices=state_word_indices[path],
            frame_token_ids=frame_token_ids,
            frame_log_probabilities=self._log_probabilities[np.arange(frame_count), frame_token_ids],
            unaligned_word_indices=np.array(word_indices[aligned_count:], np.intp),
        )
