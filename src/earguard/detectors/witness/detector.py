"""The witness detector: selection of a scoring plan, and the detector protocols."""

from collections.abc import Iterable, Sequence, Set
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from earguard.audio import Audio
from earguard.backends.checkpoint import PINNED_REVISIONS
from earguard.detectors.base import (
    AcceptedSegmentAnalysis,
    AdaptiveLoss,
    Evidence,
    RestoredTranscript,
    SegmentAnalysis,
    WordVerification,
    require_recognizer,
)
from earguard.detectors.witness.config import DEFAULT_CONFIG, FamilyConfig, ScoringPlan, ScoringTerm, WitnessConfig
from earguard.detectors.witness.early_acceptance import accept_early
from earguard.detectors.witness.first_pass import transcribe_first_pass, transcribe_intelligible_speech
from earguard.detectors.witness.inference import InferenceCache
from earguard.detectors.witness.language_id import (
    ENGLISH,
    identify_language,
    identify_spoken_language,
    infer_transcript_language,
    is_english_audio,
    is_english_text,
    is_mislabeled_english,
    is_plausible_language,
)
from earguard.detectors.witness.model_inputs import PRIMARY_WHISPER_FLOORED, VERIFIER_INPUT, ModelRole
from earguard.detectors.witness.models import AuxiliaryModels, load_auxiliary_models
from earguard.detectors.witness.replacement_check import is_replacement_contradicted, is_replacement_unconfirmed
from earguard.detectors.witness.restoration import restore_transcript
from earguard.detectors.witness.scoring import score_transcript
from earguard.detectors.witness.speech_presence import SPEECH_DETECTION_INPUTS, detect_speech
from earguard.detectors.witness.transforms import RandomTransforms, load_denoiser
from earguard.detectors.witness.word_verification import verify_words
from earguard.dsp.arrays import Array
from earguard.recognizers.base import Recognizer, Transcript
from earguard.recognizers.capabilities import get_capabilities
from earguard.recognizers.loading import load_cached_recognizer

if TYPE_CHECKING:
    from earguard.detectors.witness.verifier_loss import VerifierObjective


class WitnessDetector:
    """Scores a transcript with the protected model and auxiliary models, each under its own random transform.

    The models' costs are summed per word. An ordinary recognition error is rarely costly under all of them at once.

    Args:
        recognizer: The protected recognizer, or None for external transcripts.
        device: Where the auxiliary models run.
        config: The scoring plans and parameters. The built-in profiles are calibrated for the default.
        models: Replaces the default auxiliary models.
        verifier: The output directory or weights file of `earguard train verifier`, to use instead of the built-in one.
    """

    detects_speech = True

    def __init__(
        self,
        recognizer: Recognizer | None,
        device: str | None = None,
        config: WitnessConfig = DEFAULT_CONFIG,
        models: AuxiliaryModels | None = None,
        *,
        verifier: Path | None = None,
    ) -> None:
        self._recognizer = recognizer
        self._device = device
        self._config = config
        self._scorer = None if recognizer is None else get_capabilities(recognizer).scorer
        self._family_config = config.get_family_config(None if self._scorer is None else self._scorer.family)
        self._plans_by_language = dict(self._family_config.plans_by_language)
        self._models = models or load_auxiliary_models(self._scorer, device, verifier and verifier.expanduser())
        self.version = config.version if verifier is None else f"{config.version}-{self._models.verifier.fingerprint}"
        self.supported_languages = frozenset([ENGLISH, *self._plans_by_language])
        if self._family_config.non_english_plan is not None:
            self.supported_languages = self._models.verifier.supported_languages

    @property
    def auxiliary_weights(self) -> dict[str, str]:
        return {**PINNED_REVISIONS, "verifier": self._models.verifier.fingerprint}

    @property
    def has_better_language_id(self) -> bool:
        """The larger auxiliary Whisper model identifies languages. It is primary only if whisper-tiny is protected."""
        return self._models.base_whisper_role is ModelRole.PRIMARY_WHISPER

    def preload_models(self) -> None:
        self._models.preload_models()
        load_denoiser(self._device)

    def examine(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> Evidence:
        return self.analyze_segment(clip, heard, rng).evidence

    def analyze_segment(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> SegmentAnalysis:
        return self._analyze_fully(self._create_cache(clip, rng), heard)

    def screen_segment(
        self, clip: Audio, heard: Transcript, rng: np.random.Generator, critical_words: Set[str]
    ) -> SegmentAnalysis:
        cache = self._create_cache(clip, rng)
        fixed_language = None if self._recognizer is None else self._recognizer.language
        if (fixed_language or heard.language or ENGLISH) == ENGLISH:
            verification = accept_early(cache, heard.text, critical_words, self._config)
            if verification is not None:
                return AcceptedSegmentAnalysis(ENGLISH, verification)
        return self._analyze_fully(cache, heard)

    def transcribe_first_pass(self, clip: Audio, rng: np.random.Generator) -> Transcript:
        return transcribe_first_pass(self._create_unprotected_cache(clip, rng), self._config)

    def transcribe_intelligible_speech(self, clip: Audio, rng: np.random.Generator) -> Transcript:
        return transcribe_intelligible_speech(self._create_unprotected_cache(clip, rng), self._config)

    def filter_plausible_languages(self, clip: Audio, languages: Iterable[str], rng: np.random.Generator) -> set[str]:
        cache = self._create_unprotected_cache(clip, rng)
        return {language for language in languages if is_plausible_language(cache, language, self._config.language_id)}

    def create_adaptive_loss(self, target: Transcript, threshold: float) -> AdaptiveLoss:
        compute_score_loss = self.create_score_loss(target)
        objective = self.create_verifier_objective(target)
        if objective is None:
            return compute_score_loss

        def compute_loss(waveform: Array, logits: Array, rng: np.random.Generator) -> Array:
            return compute_score_loss(waveform, logits, rng) + objective(waveform).compute_total()

        return compute_loss

    def create_score_loss(self, target: Transcript) -> AdaptiveLoss:
        """Return the loss of the full check's models, except for the verifier."""
        terms = [term for term in self._select_attack_terms(target) if term.input != VERIFIER_INPUT]
        return self._create_term_loss(terms, target)

    def create_early_acceptance_loss(self, target: Transcript) -> AdaptiveLoss | None:
        """Return the loss of early acceptance without the verifier, or None if `target` cannot be accepted early."""
        if self._config.early_acceptance is None or target.language != ENGLISH or not target.text:
            return None
        terms = [term for term in self._config.whisper.english_plan.terms if term.input == PRIMARY_WHISPER_FLOORED]
        return self._create_term_loss(terms, target)

    def create_verifier_objective(
        self, target: Transcript, carrier_text: str | None = None
    ) -> VerifierObjective | None:
        """Return the differentiable form of the verifier's test, or None if no such test applies to `target`."""
        from earguard.detectors.witness.verifier_loss import VerifierObjective, load_verifier  # Imports PyTorch.

        tests = self._config.word_verification.get_tests(target.language)
        verifier_test = next((test for test in tests if test.source == VERIFIER_INPUT), None)
        if verifier_test is None:
            return None
        prose_target = Transcript(self._models.primary_whisper.format_text(target.text), target.language)
        verifier = load_verifier(self._models.verifier.path, self._device)
        return VerifierObjective(verifier, prose_target, carrier_text, verifier_test, self._config)

    def _create_term_loss(self, terms: Sequence[ScoringTerm], target: Transcript) -> AdaptiveLoss:
        from earguard.detectors.witness.adaptive_loss import create_term_loss  # Imports PyTorch.

        def load_model(role: ModelRole) -> Recognizer:
            if role is ModelRole.PROTECTED:
                return require_recognizer(self._recognizer)
            # The protected instance may have a forced language.
            return load_cached_recognizer(self._models.get_model(role).name, self._device)

        create_transforms = partial(
            RandomTransforms, device=self._device, spectral_floor_db=self._config.spectral_floor_db
        )
        return create_term_loss(terms, target, load_model, create_transforms)

    def _analyze_fully(self, cache: InferenceCache, heard: Transcript) -> SegmentAnalysis:
        fixed_language = heard.language if self._recognizer is None else self._recognizer.language
        language = fixed_language or heard.language
        if not language:
            candidates = sorted(self.supported_languages)
            language = infer_transcript_language(cache, heard.text, candidates, self._config.language_id)
        is_language_detected = self._recognizer is not None and not fixed_language
        evidence = self._compute_evidence(cache, Transcript(heard.text, language), is_language_detected)
        restoration_language = language if self._recognizer is None else fixed_language
        return _WitnessAnalysis(evidence, cache, heard.text, restoration_language, self._config, self._family_config)

    def _create_cache(self, clip: Audio, rng: np.random.Generator) -> InferenceCache:
        return InferenceCache(clip, rng, self._models, self._config, self._device, self._scorer)

    def _create_unprotected_cache(self, clip: Audio, rng: np.random.Generator) -> InferenceCache:
        return InferenceCache(clip, rng, self._models, self._config, self._device)

    def _compute_evidence(self, cache: InferenceCache, transcript: Transcript, is_language_detected: bool) -> Evidence:
        thresholds = self._config.language_id
        spoken_language = identify_spoken_language(cache, transcript, thresholds)
        is_mismatch = spoken_language != transcript.language
        if is_mismatch and not is_language_detected:
            return Evidence(0.0, spoken_language, is_supported=False, is_language_mismatch=True)
        plan = self._select_plan(transcript, cache) if transcript.language in self.supported_languages else None
        if plan is None:
            return Evidence(0.0, spoken_language, is_supported=False, is_language_mismatch=is_mismatch)
        score = score_transcript(cache, transcript, plan, self._config.cusum, is_language_detected=is_language_detected)
        # An attack can change the label that the recognizer detects, which must not avoid the English word tests.
        has_detected_label = is_language_detected and transcript.language != ENGLISH
        if has_detected_label and is_mislabeled_english(cache, transcript, thresholds):
            return Evidence(score, ENGLISH)
        return Evidence(score, spoken_language, is_language_mismatch=is_mismatch)

    def _select_plan(self, transcript: Transcript, cache: InferenceCache | None = None) -> ScoringPlan | None:
        """Return the plan for `transcript`, or None if there is none. Without `cache`, only the text is considered."""
        family_config = self._family_config
        thresholds = self._config.language_id
        if transcript.language == ENGLISH:
            return family_config.english_plan
        if family_config.checks_language_label:
            may_be_english = cache is not None and is_english_audio(cache, transcript, thresholds)
            if may_be_english or is_english_text(self._models, transcript, thresholds):
                return family_config.english_plan
        return self._plans_by_language.get(transcript.language, family_config.non_english_plan)

    def _select_attack_terms(self, target: Transcript) -> Sequence[ScoringTerm]:
        if not target.text:
            # Muted speech is never clean, whatever its score, so the attack must defeat speech detection instead.
            whisper_terms = self._config.whisper.english_plan.terms
            return [term for term in whisper_terms if term.input in SPEECH_DETECTION_INPUTS]
        plan = self._select_plan(target) or self._family_config.english_plan
        return plan.terms


class _WitnessAnalysis(SegmentAnalysis):
    """Runs speech detection, word verification and restoration on the encodings that scoring has cached."""

    def __init__(
        self,
        evidence: Evidence,
        cache: InferenceCache,
        text: str,
        fixed_language: str | None,
        config: WitnessConfig,
        family_config: FamilyConfig,
    ) -> None:
        super().__init__(evidence)
        self._cache = cache
        self._text = text
        self._fixed_language = fixed_language
        self._config = config
        self._family_config = family_config

    def detect_speech(self, min_confidence: float) -> bool:
        return detect_speech(self._cache, min_confidence, self._config)

    def verify_words(self, critical_words: Set[str], threshold: float) -> WordVerification | None:
        if self.evidence.is_language_mismatch:
            return None
        transcript = Transcript(self._text, self.evidence.language)
        return verify_words(self._cache, transcript, critical_words, threshold, self._config)

    def restore_transcript(self) -> RestoredTranscript:
        # An attack may have changed the language that the recognizer detected.
        language = self._fixed_language or identify_language(self._cache, ENGLISH, self._config.language_id)
        flagged = Transcript(self._text, language)
        whisper_inputs = self._family_config.restoration_inputs
        restored = restore_transcript(self._cache, flagged, whisper_inputs, self._config.restoration)
        speech_config = self._config.speech_presence
        if is_replacement_unconfirmed(self._cache, flagged, restored.text, whisper_inputs, speech_config):
            return RestoredTranscript("")
        word_config = self._config.word_verification
        is_contradicted = is_replacement_contradicted(self._cache, flagged, restored.text, frozenset(), word_config)
        return RestoredTranscript("") if is_contradicted else restored
