"""Detection by disagreement between recognizers."""

import numpy as np
from rapidfuzz.distance import Levenshtein

from earguard.audio import Audio
from earguard.detectors.base import AdaptiveLoss, Evidence, RestoredTranscript, SegmentAnalysis, create_target_loss
from earguard.dsp.arrays import Array
from earguard.recognizers import DEFAULT_ASR, DEFAULT_CTC, SMALLEST_WHISPER
from earguard.recognizers.base import Recognizer, Transcript
from earguard.recognizers.capabilities import force_language, get_capabilities
from earguard.recognizers.loading import load_cached_recognizer
from earguard.text.normalize import normalize_text
from earguard.text.phonetic import compute_phonetic_keys

_DEFAULT_MEMBER_CANDIDATES = (DEFAULT_CTC, DEFAULT_ASR, SMALLEST_WHISPER)
_DEFAULT_MEMBER_COUNT = 2


class EnsembleDetector:
    """A detector whose score is the phonetic distance from the transcript to the nearest one of other recognizers.

    It follows Zeng et al., "A Multiversion Programming Inspired Approach to Detecting Audio Adversarial Examples"
    (2019). They train a classifier on the similarities, whereas a threshold needs no attacked clips. On the dev set,
    the minimum outperformed the mean, phonetic keys outperformed letters, and edit distance outperformed Jaro-Winkler.

    Args:
        recognizer: The protected recognizer, which is excluded from the default members.
        device: A PyTorch device name.
        others: The members' names, joined by "+". The default is two of wav2vec2, whisper-base and whisper-tiny.
    """

    version = "2"

    def __init__(self, recognizer: Recognizer | None, device: str | None = None, *, others: str = "") -> None:
        member_names = others.split("+") if others else _list_default_members(recognizer)
        self._members = [load_cached_recognizer(name, device) for name in member_names]

    def examine(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> Evidence:
        return self.analyze_segment(clip, heard, rng).evidence

    def analyze_segment(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> SegmentAnalysis:
        language = heard.language or "en"
        hypotheses = [member.transcribe([clip])[0].text for member in self._select_members(language)]
        if not hypotheses:
            return SegmentAnalysis(Evidence(0.0, language, is_supported=False))
        score = min(_compute_text_distance(heard.text, hypothesis, language) for hypothesis in hypotheses)
        return _EnsembleAnalysis(Evidence(score, language, second_pass_text=hypotheses[0]))

    def create_adaptive_loss(self, target: Transcript, threshold: float) -> AdaptiveLoss:
        loss_functions = [
            create_target_loss(member, target)
            for member in self._select_members(target.language)
            if get_capabilities(member).gradients is not None
        ]

        def compute_loss(waveform: Array, logits: Array, rng: np.random.Generator) -> Array:
            total_loss = waveform.new_zeros((), device="cpu")
            for loss_function in loss_functions:
                total_loss = total_loss + loss_function(waveform[None]).loss[0].cpu()
            return total_loss

        return compute_loss

    def _select_members(self, language: str) -> list[Recognizer]:
        """Return the members that support `language`, forced to it."""
        return [force_language(member, language) for member in self._members if member.language in (None, language)]


class _EnsembleAnalysis(SegmentAnalysis):
    def restore_transcript(self) -> RestoredTranscript:
        return RestoredTranscript(self.evidence.second_pass_text or "")


def _list_default_members(protected_recognizer: Recognizer | None) -> list[str]:
    protected_name = protected_recognizer.name if protected_recognizer else None
    names = [name for name in _DEFAULT_MEMBER_CANDIDATES if name != protected_name]
    return names[:_DEFAULT_MEMBER_COUNT]


def _compute_text_distance(text: str, hypothesis: str, language: str) -> float:
    """Return the normalized edit distance of the phonetic keys in English, and otherwise of the normalized texts."""
    if language != "en":
        return Levenshtein.normalized_distance(normalize_text(text, language), normalize_text(hypothesis, language))
    text_keys = " ".join(compute_phonetic_keys(text, hypothesis))
    hypothesis_keys = " ".join(compute_phonetic_keys(hypothesis, text))
    return Levenshtein.normalized_distance(text_keys, hypothesis_keys)
