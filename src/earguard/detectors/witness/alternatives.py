"""Near alternatives to a transcript, for the contrastive test. All texts here are in spoken form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from earguard.text.critical_words import is_negation, is_number_word, list_critical_replacements


@dataclass(frozen=True)
class Edit:
    """The replacement of the words from `start` up to `stop`. For an insertion, `start == stop`."""

    start: int
    stop: int
    replacement: tuple[str, ...]

    @property
    def word_count(self) -> int:
        """The length of the longer side of the edit."""
        return max(self.stop - self.start, len(self.replacement))

    def apply_to(self, words: Sequence[str]) -> tuple[str, ...]:
        return (*words[: self.start], *self.replacement, *words[self.stop :])


def find_edits(words: Sequence[str], hypothesis: Sequence[str]) -> list[Edit]:
    """Return one edit for each maximal run of words in which `hypothesis` differs from `words`."""
    edits: list[Edit] = []
    start = 0
    hypothesis_start = 0
    # The last matching block is empty, and lies at the end of both sequences.
    for block in Levenshtein.opcodes(words, hypothesis).as_matching_blocks():
        if block.a > start or block.b > hypothesis_start:
            edits.append(Edit(start, block.a, tuple(hypothesis[hypothesis_start : block.b])))
        start = block.a + block.size
        hypothesis_start = block.b + block.size
    return edits


def iter_alternatives(words: Sequence[str], hypothesis_edits: Sequence[Edit], language: str = "en") -> Iterator[Edit]:
    """Yield each edit, and the changes of one critical word within it, which a long edit would otherwise hide.

    A word on which every model's greedy hypothesis agrees needs no alternative, because none could outscore it.
    """
    for edit in hypothesis_edits:
        yield edit
        for index in range(edit.start, edit.stop):
            for replacement in list_critical_replacements(words[index], language):
                yield Edit(index, index + 1, replacement)
        if edit.word_count > 1:
            yield from _iter_critical_substitutions(words, edit, language)


def _iter_critical_substitutions(words: Sequence[str], edit: Edit, language: str) -> Iterator[Edit]:
    """Yield edits that take only one number or negation from `edit.replacement`, at about its own position."""
    for offset, word in enumerate(edit.replacement):
        # The position is counted from both ends of the edit.
        for index in sorted({edit.start + offset, edit.stop - len(edit.replacement) + offset}):
            if is_negation(word, language):
                position = min(max(index, edit.start), edit.stop)
                yield Edit(position, position, (word,))
            is_replaceable = edit.start <= index < edit.stop and is_number_word(words[index], language)
            if is_replaceable and is_number_word(word, language) and word != words[index]:
                yield Edit(index, index + 1, (word,))
