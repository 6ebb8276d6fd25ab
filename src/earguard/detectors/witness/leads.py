"""The lead of an alternative over the transcript: the difference of their costs under one model, in nats."""

from collections.abc import Callable, Iterable, Sequence, Set

from earguard.detectors.witness.alternatives import Edit
from earguard.detectors.witness.inference import InferenceCache
from earguard.detectors.witness.language_id import ENGLISH
from earguard.detectors.witness.model_inputs import ModelInput, ModelRole
from earguard.recognizers.base import Transcript
from earguard.text.normalize import join_words, normalize_text, split_words
from earguard.text.spoken_form import to_spoken_text


class LeadScorer:
    """Scores the edits of one transcript, and each text at most once per model.

    Args:
        inference: The segment.
        words: The transcript, in spoken form.
        language: The language of `words`.
        written_texts: Texts that show how the words are capitalized, which matters outside English.
    """

    def __init__(
        self, inference: InferenceCache, words: Sequence[str], language: str, written_texts: Iterable[str] = ()
    ) -> None:
        self.words = tuple(words)
        self.language = language
        self._inference = inference
        self._capitalized_words = set() if language == ENGLISH else _find_capitalized_words(written_texts, language)
        self._costs: dict[tuple[ModelInput, tuple[str, ...]], float] = {}

    def compute_transcript_cost(self, model_input: ModelInput) -> float:
        return self._compute_cost(model_input, self.words)

    def compute_lead(self, model_input: ModelInput, edit: Edit) -> float:
        return self.compute_transcript_cost(model_input) - self._compute_cost(model_input, edit.apply_to(self.words))

    def count_extra_tokens(self, edit: Edit) -> int:
        return count_extra_tokens(self.words[edit.start : edit.stop], self._inference.models.verifier.count_tokens)

    def _compute_cost(self, model_input: ModelInput, words: tuple[str, ...]) -> float:
        if (model_input, words) not in self._costs:
            texts = [" ".join(words)]
            if model_input.model is not ModelRole.CTC:
                texts = list_written_forms(words, self.language, self._capitalized_words)
            encoding = self._inference.encode_audio(model_input)
            costs = [encoding.compute_word_costs(Transcript(text, self.language)).sum() for text in texts]
            self._costs[model_input, words] = float(min(costs))
        return self._costs[model_input, words]


def list_written_forms(words: Sequence[str], language: str, capitalized_words: Set[str] = frozenset()) -> list[str]:
    """Return the ways in which Whisper may write the words: as they are and, in English, with digits."""
    texts = [join_words(word.capitalize() if word in capitalized_words else word for word in words)]
    if language == ENGLISH:
        normalized_text = normalize_text(texts[0])
        if any(character.isdigit() for character in normalized_text):
            texts.append(normalized_text)
    return [text[:1].upper() + text[1:] for text in texts]


def count_extra_tokens(words: Iterable[str], count_tokens: Callable[[str], int]) -> int:
    """Return the tokens beyond one per word, which measures the rarity of the words."""
    return sum(min(count_tokens(word), count_tokens(word.capitalize())) - 1 for word in words)


def _find_capitalized_words(texts: Iterable[str], language: str) -> set[str]:
    """Return the spoken words that are capitalized anywhere but at the start of a text."""
    words = [word for text in texts for word in split_words(text)[1:] if word.istitle()]
    return set(to_spoken_text(" ".join(words), language=language).words)
