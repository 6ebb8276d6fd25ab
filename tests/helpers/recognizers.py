"""Recognizers that simulate a successful attack."""

import numpy as np

from earguard.recognizers.base import ScoredHypothesis, Transcript
from earguard.recognizers.capabilities import RecognizerWrapper
from earguard.text.normalize import split_words


class FixedTranscriptRecognizer(RecognizerWrapper):
    """Outputs `text` for every clip. Rescoring still uses the real model."""

    def __init__(self, recognizer, text, language="en"):
        super().__init__(recognizer)
        self._transcript = Transcript(text, language)

    def transcribe(self, clips):
        return [self._transcript for _ in clips]


class CompromisedScorer:
    """A scorer that decodes `text` from all audio of a second or more, and scores it at no cost.

    It simulates an attack that survives the random transforms. With `language`, it also detects only that language.
    """

    def __init__(self, scorer, text, language=None):
        self.name = f"compromised {scorer.name}"
        self.fingerprint = scorer.fingerprint
        self.language = scorer.language
        self.family = scorer.family
        self.format_text = scorer.format_text
        if scorer.family == "whisper":
            self.hidden_size = scorer.hidden_size
        self._scorer = scorer
        self._text = text
        self._detected_language = language

    def transcribe(self, clips):
        return [Transcript(self._text, self._detected_language or "en") for _ in clips]

    def encode_audio(self, waveform):
        encoding = self._scorer.encode_audio(waveform)
        # The detector's own probe of 0.1 s of silence is outside the attacker's control.
        if len(waveform) < 16_000:
            return encoding
        return _CompromisedEncoding(encoding, self._text, self._detected_language)


class _CompromisedEncoding:
    def __init__(self, encoding, text, language):
        self.align_words = encoding.align_words
        self._encoding = encoding
        self._text = text
        self._language = language

    def decode_greedy(self, language, draft=""):
        return ScoredHypothesis(self._text, language, np.ones(len(split_words(self._text))))

    def compute_word_costs(self, transcript):
        costs = self._encoding.compute_word_costs(transcript)
        return 0 * costs if transcript.text == self._text else costs

    def compute_language_probabilities(self):
        probabilities = self._encoding.compute_language_probabilities()
        if self._language is None:
            return probabilities
        return {language: float(language == self._language) for language in probabilities}
