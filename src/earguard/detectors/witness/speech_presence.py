"""Speech detection by the auxiliary models, for segments on which the VAD is inconclusive."""

import numpy as np

from earguard.detectors.witness.config import WitnessConfig
from earguard.detectors.witness.hypotheses import get_confident_text
from earguard.detectors.witness.inference import InferenceCache
from earguard.detectors.witness.language_id import ENGLISH, identify_language
from earguard.detectors.witness.model_inputs import CTC_DENOISED, PRIMARY_WHISPER_FLOORED, VERIFIER_INPUT
from earguard.text.phonetic import count_phonetic_errors

SPEECH_DETECTION_INPUTS = (PRIMARY_WHISPER_FLOORED, CTC_DENOISED)
"""The models that a muting attack must suppress in addition to the verifier."""
# Unrelated texts differ in about half of their phonetic symbols.
_CHANCE_ERROR_RATE = 0.5


def detect_speech(cache: InferenceCache, min_confidence: float, config: WitnessConfig) -> bool:
    """Return whether any of three models decodes words confidently, or Whisper and the CTC model decode similar ones.

    Args:
        cache: The segment.
        min_confidence: The required Whisper confidence or agreement between the models, from 0 to 1.
        config: The detector's parameters.
    """
    whisper_input, ctc_input = SPEECH_DETECTION_INPUTS
    thresholds = config.speech_presence
    language = identify_language(cache, ENGLISH, config.language_id)
    whisper_hypothesis = cache.decode_greedy(whisper_input, language)
    if get_confident_text(whisper_hypothesis, min_confidence):
        return True

    # The CTC model must be sufficient alone, or muting the Whisper model would hide the speech.
    ctc_hypothesis = cache.decode_greedy(ctc_input, ENGLISH)
    ctc_has_words = len(ctc_hypothesis.confidence) >= thresholds.min_ctc_words
    if ctc_has_words and get_confident_text(ctc_hypothesis, thresholds.min_ctc_confidence):
        return True

    # An adaptive attack can mute both of those.
    if get_confident_text(cache.decode_greedy(VERIFIER_INPUT, language), thresholds.min_verifier_confidence):
        return True

    if not get_confident_text(whisper_hypothesis, min_confidence=0.0):
        return False
    word_weights = np.ones_like(whisper_hypothesis.confidence)
    error_counts, symbol_counts = count_phonetic_errors(ctc_hypothesis.text, whisper_hypothesis.text, word_weights)
    if symbol_counts.sum() < thresholds.min_compared_symbols:
        return False
    agreement = 1 - error_counts.sum() / _CHANCE_ERROR_RATE / symbol_counts.sum()
    return bool(agreement >= min_confidence)
