"""The detector's own transcripts of an utterance, which no protected model influences."""

from earguard.detectors.witness.config import WitnessConfig
from earguard.detectors.witness.hypotheses import find_confirmed_text, get_confident_text
from earguard.detectors.witness.inference import InferenceCache
from earguard.detectors.witness.language_id import ENGLISH, identify_language
from earguard.detectors.witness.model_inputs import (
    BASE_WHISPER_DENOISED,
    CTC_DENOISED,
    PRIMARY_WHISPER_FLOORED,
    VERIFIER_INPUT,
)
from earguard.recognizers.base import Transcript


def transcribe_first_pass(cache: InferenceCache, config: WitnessConfig) -> Transcript:
    """Decode English with the verifier, which is too inaccurate in other languages, and a loop with the CTC model."""
    language = ENGLISH
    if cache.compute_language_probabilities(VERIFIER_INPUT)[ENGLISH] <= config.language_id.first_pass_probability:
        language = identify_language(cache, ENGLISH, config.language_id)
    hypothesis = cache.decode_greedy(VERIFIER_INPUT if language == ENGLISH else BASE_WHISPER_DENOISED, language)
    has_repetition_loop = not hypothesis.confidence.all()
    if has_repetition_loop:
        hypothesis = cache.decode_greedy(CTC_DENOISED, ENGLISH)
    return Transcript(get_confident_text(hypothesis, config.speech_presence.first_pass_confidence), language)


def transcribe_intelligible_speech(cache: InferenceCache, config: WitnessConfig) -> Transcript:
    """Return the hypothesis of the first model that another one confirms, so that no single model can hide speech."""
    language = identify_language(cache, ENGLISH, config.language_id)
    model_inputs = [BASE_WHISPER_DENOISED, VERIFIER_INPUT, PRIMARY_WHISPER_FLOORED]
    if language == ENGLISH:
        model_inputs.append(CTC_DENOISED)
    hypotheses = (cache.decode_greedy(model_input, language) for model_input in model_inputs)
    return Transcript(find_confirmed_text(hypotheses, config.speech_presence), language)
