"""Language identification, from the audio and from the transcript."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from earguard.detectors.witness.config import LanguageIdConfig
from earguard.detectors.witness.inference import InferenceCache
from earguard.detectors.witness.model_inputs import (
    BASE_WHISPER_DENOISED,
    BASE_WHISPER_UNTRANSFORMED,
    PRIMARY_WHISPER_FLOORED,
    VERIFIER_INPUT,
    ModelInput,
)
from earguard.detectors.witness.models import AuxiliaryModels
from earguard.recognizers.base import Transcript, get_most_probable_language
from earguard.text.normalize import has_words, split_words

ENGLISH = "en"
_MIN_PROBABILITY = 1e-12


def identify_language(cache: InferenceCache, expected_language: str, config: LanguageIdConfig) -> str:
    """Return `expected_language`, unless no model on a transform is sure of it, and whisper-base is sure of another.

    The transforms keep an attack from choosing the language, but make the models confuse accents with languages.
    """
    for model_input, min_probability in (
        (PRIMARY_WHISPER_FLOORED, config.accept_probability),
        (BASE_WHISPER_DENOISED, config.denoised_accept_probability),
    ):
        if cache.compute_language_probabilities(model_input).get(expected_language, 1) > min_probability:
            return expected_language
    probabilities = cache.compute_language_probabilities(BASE_WHISPER_UNTRANSFORMED)
    best_language = get_most_probable_language(probabilities)
    return best_language if probabilities[best_language] >= config.alternative_probability else expected_language


def identify_spoken_language(cache: InferenceCache, transcript: Transcript, config: LanguageIdConfig) -> str:
    """Return the language of `transcript`, unless it has several words and the speech is clearly in another one."""
    if has_words(transcript.text) and len(split_words(transcript.text)) < config.min_word_count:
        return transcript.language
    return identify_language(cache, transcript.language, config)


def infer_transcript_language(
    cache: InferenceCache, text: str, candidates: Iterable[str], config: LanguageIdConfig
) -> str:
    """Return the language of an external transcript that has no label: English, or the most probable candidate."""
    if cache.compute_language_probabilities(BASE_WHISPER_DENOISED)[ENGLISH] > config.accept_probability:
        return ENGLISH
    probabilities = cache.compute_language_probabilities(BASE_WHISPER_UNTRANSFORMED)
    language = get_most_probable_language({code: probabilities[code] for code in candidates})
    spoken_language = identify_language(cache, ENGLISH, config)
    if not has_words(text):
        return spoken_language
    # A short text could be in either language, so English gets no margin if the speech is clearly not English.
    text_config = replace(config, english_margin_nats=0) if spoken_language == language else config
    return ENGLISH if is_english_text(cache.models, Transcript(text, language), text_config) else language


def is_plausible_language(cache: InferenceCache, language: str, config: LanguageIdConfig) -> bool:
    """Return whether any model finds that the speech may be in `language`."""
    return any(
        cache.compute_language_probabilities(model_input).get(language, 0) > config.plausible_probability
        for model_input in (PRIMARY_WHISPER_FLOORED, BASE_WHISPER_DENOISED, VERIFIER_INPUT)
    )


def is_mislabeled_english(cache: InferenceCache, transcript: Transcript, config: LanguageIdConfig) -> bool:
    """Return whether a transcript with another label is English, and its speech may be English."""
    if not has_words(transcript.text) or not is_english_text(cache.models, transcript, config):
        return False
    return is_plausible_language(cache, ENGLISH, config)


def compute_language_cost(cache: InferenceCache, whisper_input: ModelInput, language: str) -> float:
    """Return the log-likelihood ratio of the most probable language to `language`, in nats."""
    probabilities = cache.compute_language_probabilities(whisper_input)
    return float(np.log(max(probabilities.values()) / (probabilities[language] + _MIN_PROBABILITY)))


def is_english_audio(cache: InferenceCache, transcript: Transcript, config: LanguageIdConfig) -> bool:
    """Return whether the transcript is ASCII and the audio may be English."""
    if not transcript.text.isascii():
        return False
    return cache.compute_language_probabilities(PRIMARY_WHISPER_FLOORED)[ENGLISH] > config.plausible_probability


def is_english_text(models: AuxiliaryModels, transcript: Transcript, config: LanguageIdConfig) -> bool:
    """Return whether the transcript is labeled as English, has no words, or is English despite its label."""
    text = transcript.text
    if transcript.language == ENGLISH or not has_words(text):
        return True
    ascii_count = sum(character.isascii() for character in text)
    if ascii_count < config.min_ascii_fraction * len(text):
        return False
    english_cost = models.encoded_silence.compute_word_costs(Transcript(text, ENGLISH)).sum()
    labeled_cost = models.encoded_silence.compute_word_costs(transcript).sum()
    # Under the label of a low-resource language, English text costs about as little as under its own.
    return bool(english_cost < labeled_cost + config.english_margin_nats)
