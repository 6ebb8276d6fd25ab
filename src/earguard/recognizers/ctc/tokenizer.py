"""Conversion between text and the labels of a CTC model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, Self

from earguard.text.normalize import normalize_text, split_words
from earguard.text.verbalize import verbalize_text


class WordLabels(NamedTuple):
    labels: list[int]
    word_indices: list[int]
    """For each label, the index of its word in the original text."""


@dataclass(frozen=True)
class CtcTokenizer:
    """The vocabulary of a CTC model, including the letter case and the characters that it can output."""

    characters: frozenset[str]
    blank_id: int
    separator_id: int | None
    """The word delimiter, if the vocabulary has one."""
    language: str
    encode_word: Callable[[str], list[int]]
    decode_frames: Callable[[list[int]], str]
    """Converts one token per frame to text, by merging repeats and removing blanks."""
    has_trailing_separator: bool = True
    """Whether the training labels have a separator after the last word."""

    @classmethod
    def from_transformers(cls, tokenizer: Any, blank_id: int, language: str) -> Self:
        vocabulary = tokenizer.get_vocab()
        regular_tokens = set(vocabulary) - set(tokenizer.all_special_tokens)
        return cls(
            characters=frozenset("".join(regular_tokens)),
            blank_id=blank_id,
            # Subword tokenizers have no word delimiter attribute.
            separator_id=vocabulary.get(getattr(tokenizer, "word_delimiter_token", None)),
            language=language,
            encode_word=lambda word: tokenizer.encode(word, add_special_tokens=False),
            decode_frames=lambda token_ids: tokenizer.decode(token_ids).strip(),
        )

    @classmethod
    def from_alphabet(cls, alphabet: str) -> Self:
        """Create an English tokenizer with one token for each character, including the space, and a final blank."""
        blank_id = len(alphabet)

        def decode_frames(token_ids: list[int]) -> str:
            text = "".join(alphabet[token_id] for token_id, _ in groupby(token_ids) if token_id != blank_id)
            return " ".join(text.split())

        return cls(
            characters=frozenset(alphabet),
            blank_id=blank_id,
            separator_id=alphabet.index(" "),
            language="en",
            encode_word=lambda word: [alphabet.index(character) for character in word],
            decode_frames=decode_frames,
            has_trailing_separator=False,
        )

    def format_text(self, text: str, hint: str = "") -> str:
        """Convert `text` to the letter case and characters of the model.

        Args:
            text: Any text.
            hint: A transcript of the same audio, which selects among the ways to verbalize a number.
        """
        convert_case = self._case_converter
        if convert_case is not None:
            has_unsupported_characters = not set(convert_case(text)) <= self.characters | {" "}
            if has_unsupported_characters:
                text = verbalize_text(text, hint) if self.language == "en" else normalize_text(text, self.language)
            text = convert_case(text)
        text = "".join(character for character in text if character in self.characters or character.isspace())
        return " ".join(text.split())

    def encode_target(self, text: str) -> list[int]:
        """Return the labels of `text` in the format that the model was trained on."""
        labels = self.encode_words(text, with_separators=True).labels
        return labels if self.has_trailing_separator else labels[:-1]

    def encode_words(self, text: str, hint: str = "", *, with_separators: bool) -> WordLabels:
        """Encode `text`, keeping track of its words. A number that is verbalized as several words remains one word.

        Args:
            text: Any text.
            hint: Passed to `format_text`.
            with_separators: Append the word delimiter to every word, if the vocabulary has one.
        """
        labels: list[int] = []
        word_indices: list[int] = []
        suffix = [self.separator_id] if with_separators and self.separator_id is not None else []
        for word_index, written_word in enumerate(split_words(text)):
            for spoken_word in self.format_text(written_word, hint).split():
                word_labels = self.encode_word(spoken_word) + suffix
                labels += word_labels
                word_indices += [word_index] * len(word_labels)
        return WordLabels(labels, word_indices)

    @cached_property
    def _case_converter(self) -> Callable[[str], str] | None:
        """The conversion to the vocabulary's letter case, or None if it has both cases or neither."""
        characters = "".join(self.characters)
        if characters.isupper():
            return str.upper
        if characters.islower():
            return str.lower
        return None
