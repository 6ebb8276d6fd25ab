"""Alignment of two transcripts by edit distance."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel, Levenshtein

from earguard.text.normalize import find_word_ranges, normalize_text, split_words
from earguard.text.verbalize import verbalize_text

_MAX_MERGE_GAP_WORDS = 1
_MIN_ANCHOR_LENGTH = 3
"""Shorter matching blocks often occur by chance."""
_ANCHOR_INSET = 0.25
"""Anchors lie this many characters inside their block, so that adjacent blocks have distinct coordinates."""


@dataclass(frozen=True)
class Difference:
    """A span in which two texts differ, as word indices into each text."""

    first: range
    second: range


def find_differences(first_words: Sequence[str], second_words: Sequence[str], language: str) -> list[Difference]:
    """Return the spans that differ after normalization. Spans that are separated by one equal word are merged."""
    opcodes = Levenshtein.opcodes(
        [normalize_text(word, language) for word in first_words],
        [normalize_text(word, language) for word in second_words],
    )
    differences = [
        Difference(range(opcode.src_start, opcode.src_end), range(opcode.dest_start, opcode.dest_end))
        for opcode in opcodes
        if opcode.tag != "equal"
    ]
    # Some spellings are equal only as whole phrases, such as "95" and "ninety five". They must not widen a neighbor.
    for max_gap_words in (0, _MAX_MERGE_GAP_WORDS):
        differences = [
            difference
            for difference in _merge_differences(differences, max_gap_words)
            if _normalize_span(first_words, difference.first, language)
            != _normalize_span(second_words, difference.second, language)
        ]
    return differences


def _merge_differences(differences: Sequence[Difference], max_gap_words: int) -> list[Difference]:
    merged: list[Difference] = []
    for difference in differences:
        if merged and difference.first.start - merged[-1].first.stop <= max_gap_words:
            previous = merged.pop()
            first = range(previous.first.start, difference.first.stop)
            difference = Difference(first, range(previous.second.start, difference.second.stop))
        merged.append(difference)
    return merged


def extract_words(text: str, word_indices: range) -> str:
    """Return the substring of `text` that spans `word_indices`."""
    word_ranges = find_word_ranges(text)[word_indices.start : word_indices.stop]
    return text[word_ranges[0][0] : word_ranges[-1][1]] if word_ranges else ""


def generate_single_edits(text: str, alternative: str, language: str) -> Iterator[str]:
    """For each span that differs, yield `text` with only that span replaced by the words of `alternative`."""
    words = split_words(text)
    for difference in find_differences(words, split_words(alternative), language):
        prefix = extract_words(text, range(difference.first.start))
        replacement = extract_words(alternative, difference.second)
        suffix = extract_words(text, range(difference.first.stop, len(words)))
        yield " ".join(part for part in (prefix, replacement, suffix) if part)


def merge_edits(text: str, variants: Sequence[str], language: str) -> str:
    """Return `text` with the changes of all `variants`. Of two changes that overlap, only the first is applied."""
    words = split_words(text)
    changes = [
        (difference.first, extract_words(variant, difference.second))
        for variant in variants
        for difference in find_differences(words, split_words(variant), language)
    ]
    parts = []
    next_index = 0
    for word_indices, replacement in sorted(changes, key=lambda change: change[0].start):
        if word_indices.start >= next_index:
            parts += [extract_words(text, range(next_index, word_indices.start)), replacement]
            next_index = word_indices.stop
    return " ".join(part for part in (*parts, extract_words(text, range(next_index, len(words)))) if part)


def partition_text(text: str, hypotheses: Sequence[str]) -> list[str]:
    """Split `text` at word boundaries into one part per hypothesis.

    Every word is in exactly one part. The part for an empty hypothesis is empty, unless all hypotheses are.

    Args:
        text: The transcript of a whole recording.
        hypotheses: Approximate transcripts of its consecutive segments.
    """
    word_ranges = find_word_ranges(text)
    words = [_to_spoken_letters(text[start:end]) for start, end in word_ranges]
    boundaries = _find_word_boundaries(words, [_to_spoken_letters(hypothesis) for hypothesis in hypotheses])
    offsets = [start for start, _ in word_ranges] + [len(text)]
    return [text[offsets[start] : offsets[end]].strip() for start, end in pairwise([0, *boundaries])]


def compute_spoken_distance(first: str, second: str) -> int:
    """Return the edit distance between the letters of the spoken forms."""
    return Levenshtein.distance(_to_spoken_letters(first), _to_spoken_letters(second))


def compute_containment(phrase: Sequence[str], words: Sequence[str]) -> float:
    """Return the highest letter similarity, from 0 to 1, of `phrase` to a run of about as many of `words`."""
    run_lengths = range(max(1, len(phrase) - 1), len(phrase) + 2)
    runs = ["".join(words[start : start + length]) for length in run_lengths for start in range(len(words))]
    return max((Indel.normalized_similarity("".join(phrase), run) for run in runs), default=0.0)


def _normalize_span(words: Sequence[str], word_indices: range, language: str) -> str:
    return normalize_text(" ".join(words[word_indices.start : word_indices.stop]), language)


def _to_spoken_letters(text: str) -> str:
    return "".join(filter(str.isalnum, verbalize_text(text)))


def _find_word_boundaries(words: Sequence[str], hypotheses: Sequence[str]) -> list[int]:
    """Return the exclusive end index in `words` of each hypothesis. A word is assigned by its center."""
    joined_hypotheses = "".join(hypotheses)
    positions = _map_positions(joined_hypotheses, "".join(words))
    word_centers = [end - len(word) / 2 for word, end in zip(words, accumulate(map(len, words)), strict=True)]
    boundaries = []
    for hypothesis_end in accumulate(map(len, hypotheses)):
        if hypothesis_end == len(joined_hypotheses):
            boundaries.append(len(words))
        elif hypothesis_end == 0:
            boundaries.append(0)
        else:
            boundaries.append(bisect_left(word_centers, positions[hypothesis_end]))
    return boundaries


def _map_positions(source: str, destination: str) -> NDArray[np.float64]:
    """Map each offset in `source`, including its end, to `destination` by interpolating between matching blocks."""
    anchors: list[tuple[float, float]] = [(0, 0)]
    for block in Levenshtein.opcodes(source, destination).as_matching_blocks():
        if block.size >= _MIN_ANCHOR_LENGTH:
            anchors += [(block.a + offset, block.b + offset) for offset in (_ANCHOR_INSET, block.size - _ANCHOR_INSET)]
    anchors.append((len(source), len(destination)))
    source_offsets, destination_offsets = zip(*anchors, strict=True)
    positions: NDArray[np.float64] = np.interp(np.arange(len(source) + 1), source_offsets, destination_offsets)
    return positions
