"""The tests that a restored or corrected text must pass before it replaces a transcript."""

from collections.abc import Iterable, Set

from earguard.detectors.witness.alternatives import find_edits
from earguard.detectors.witness.config import SpeechPresenceConfig
from earguard.detectors.witness.contrastive import run_contrastive_test
from earguard.detectors.witness.hypotheses import confirms_text
from earguard.detectors.witness.inference import InferenceCache
from earguard.detectors.witness.leads import LeadScorer
from earguard.detectors.witness.model_inputs import VERIFIER_INPUT, ModelInput
from earguard.detectors.witness.support import is_vetoed
from earguard.detectors.witness.word_config import WordVerificationConfig
from earguard.recognizers.base import Transcript
from earguard.text.normalize import has_words
from earguard.text.spoken_form import to_spoken_text

_MIN_CONFIRMING_MODEL_COUNT = 2


def is_replacement_unconfirmed(
    cache: InferenceCache,
    original: Transcript,
    replacement: str,
    whisper_inputs: Iterable[ModelInput],
    config: SpeechPresenceConfig,
) -> bool:
    """Return whether fewer than two models confidently decode a text that sounds like `replacement`.

    On unintelligible speech even the best hypothesis is mostly wrong, and `original` may be correct.
    """
    if not has_words(original.text):
        return False
    confirming_models = {
        model_input.model
        for model_input in whisper_inputs
        if confirms_text(cache.decode_greedy(model_input, original.language), replacement, config)
    }
    return len(confirming_models) < _MIN_CONFIRMING_MODEL_COUNT


def is_replacement_contradicted(
    cache: InferenceCache,
    original: Transcript,
    replacement: str,
    critical_words: Set[str],
    config: WordVerificationConfig,
) -> bool:
    """Return whether any test clearly prefers a span of `original` to its counterpart, or the verifier vetoes it.

    Any one test can contradict a word. Without this check, an attacker who fools only that test could make the guard
    replace a correct word with the target.
    """
    language = original.language
    words = to_spoken_text(replacement, original.text, language).words
    original_words = to_spoken_text(original.text, " ".join(words), language).words
    if not words or not original_words:
        return False
    scorer = LeadScorer(cache, words, language, [original.text, replacement])
    if is_vetoed(replacement, cache.decode_greedy(VERIFIER_INPUT, language), scorer, config.support):
        return True
    edits = find_edits(words, original_words)
    return any(
        run_contrastive_test(test, scorer, edits, critical_words, config.max_alternatives).margins
        for test in config.get_tests(language)
    )
