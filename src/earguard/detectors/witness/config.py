"""The witness detector as data: which model scores which transform, and every tuned parameter.

The scorer and the adaptive attack loss both iterate over these plans. The values were tuned on the dev sets.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from enum import StrEnum, auto

from earguard.detectors.witness.model_inputs import (
    CTC_DENOISED,
    PRIMARY_WHISPER_FLOORED,
    PRIMARY_WHISPER_UNTRANSFORMED,
    PROTECTED_DENOISED,
    PROTECTED_FLOORED,
    SECONDARY_WHISPER_DENOISED,
    SECONDARY_WHISPER_FLOORED,
    VERIFIER_INPUT,
    ModelInput,
)
from earguard.detectors.witness.word_config import (
    DEFAULT_EARLY_ACCEPTANCE,
    DEFAULT_WORD_VERIFICATION,
    ENGLISH_CONFIDENCE,
    NON_ENGLISH_CONFIDENCE,
    ConfidenceModel,
    EarlyAcceptanceConfig,
    WordVerificationConfig,
)

DEFAULT_VERSION = "4"
"""Stored in profiles. It must change with the GAN, the verifier, or a default that affects calibration scores."""
_DIGEST_LENGTH = 12


class ScoringMethod(StrEnum):
    """How a model's encoding becomes a cost for each word of the transcript."""

    FORCED_DECODING = auto()
    """The log-likelihood ratio of the best alternative to the word, under teacher forcing or forced alignment."""
    PHONETIC_DISTANCE = auto()
    """The edit distance between the phonetic keys of the transcript and of the model's own hypothesis, romanized."""
    WEIGHTED_PHONETIC_DISTANCE = auto()
    """The phonetic distance, with each edit weighted by the square root of the model's word confidence.

    It does not romanize, because that would change the scores in stored profiles of CTC models for other scripts.
    """


@dataclass(frozen=True)
class ScoringTerm:
    """One model's contribution to the score. A unit is a UTF-8 byte for forced decoding, else a phonetic symbol."""

    input: ModelInput
    method: ScoringMethod
    drift: float
    """The CUSUM drift: the unweighted cost per unit that a correct transcript may have."""
    weight: float
    """Scales the costs and the drift."""
    mean_weight: float = 0.0
    """Scales the mean cost per unit to the range of the CUSUM statistic."""
    decodes_by_utterance: bool = False
    """Whether a long segment is decoded one utterance at a time, because Whisper otherwise omits sentences."""
    attack_weight: float | None = None
    """Overrides `weight` in the adaptive loss, which is a negative log-likelihood for every method."""


@dataclass(frozen=True)
class ScoringPlan:
    """The terms of the score, and how they combine: `scale * max(CUSUM, weighted mean) + language cost`."""

    terms: tuple[ScoringTerm, ...]
    has_separate_cusums: bool = False
    """Whether each term has its own CUSUM, so that a large drift in one term cannot cancel another's costs."""
    boundary_bonus: float = 0.0
    """Added to an interval's CUSUM for each transcript boundary that it reaches."""
    scale: float = 1.0
    has_language_cost: bool = False
    """Whether a language that the recognizer detected is scored too. The adaptive loss has no such term."""


_WHISPER_MEAN_WEIGHT = 10.0
_PRIMARY_WHISPER_WEIGHT = 0.7
_CTC_WEIGHT = 0.35
_FORCED_DECODING = ScoringMethod.FORCED_DECODING
_PROTECTED_WHISPER_TERM = ScoringTerm(
    PROTECTED_DENOISED, _FORCED_DECODING, drift=0.4, weight=1.0, mean_weight=_WHISPER_MEAN_WEIGHT
)

WHISPER_ENGLISH = ScoringPlan(
    terms=(
        _PROTECTED_WHISPER_TERM,
        ScoringTerm(
            PRIMARY_WHISPER_FLOORED,
            _FORCED_DECODING,
            drift=0.5,
            weight=_PRIMARY_WHISPER_WEIGHT,
            mean_weight=_WHISPER_MEAN_WEIGHT,
        ),
        ScoringTerm(CTC_DENOISED, _FORCED_DECODING, drift=3.6, weight=_CTC_WEIGHT, mean_weight=_WHISPER_MEAN_WEIGHT),
    ),
)

WHISPER_NON_ENGLISH = ScoringPlan(
    terms=(
        _PROTECTED_WHISPER_TERM,
        ScoringTerm(
            PRIMARY_WHISPER_FLOORED,
            _FORCED_DECODING,
            drift=1.0,
            weight=0.4,
            mean_weight=_WHISPER_MEAN_WEIGHT,
            attack_weight=_PRIMARY_WHISPER_WEIGHT,
        ),
    ),
    # Two terms must reach a threshold that was calibrated mostly on three.
    scale=1.5,
    has_language_cost=True,
)

CTC = ScoringPlan(
    terms=(
        ScoringTerm(
            PROTECTED_DENOISED, _FORCED_DECODING, drift=4.3, weight=1.0, mean_weight=3.0, attack_weight=_CTC_WEIGHT
        ),
        # Forced decoding by Whisper would penalize a CTC model's spelling errors.
        ScoringTerm(
            PRIMARY_WHISPER_FLOORED,
            ScoringMethod.WEIGHTED_PHONETIC_DISTANCE,
            drift=0.33,
            weight=4.0,
            mean_weight=9.0,
            decodes_by_utterance=True,
            attack_weight=_PRIMARY_WHISPER_WEIGHT,
        ),
    ),
    has_separate_cusums=True,
)

BLACK_BOX = ScoringPlan(
    terms=(
        ScoringTerm(
            SECONDARY_WHISPER_DENOISED,
            ScoringMethod.PHONETIC_DISTANCE,
            drift=0.4,
            weight=0.5,
            decodes_by_utterance=True,
        ),
        ScoringTerm(CTC_DENOISED, ScoringMethod.PHONETIC_DISTANCE, drift=0.4, weight=0.5),
    ),
    # An unknown engine often garbles a phrase, but rarely a whole segment.
    boundary_bonus=3.0,
)

BLACK_BOX_PHONETIC = replace(
    BLACK_BOX,
    terms=(
        BLACK_BOX.terms[0],
        ScoringTerm(VERIFIER_INPUT, ScoringMethod.PHONETIC_DISTANCE, drift=0.45, weight=0.5),
    ),
)

BLACK_BOX_FORCED_DECODING = ScoringPlan(
    terms=(
        ScoringTerm(SECONDARY_WHISPER_DENOISED, _FORCED_DECODING, drift=0.6, weight=1.0, mean_weight=2.0),
        ScoringTerm(VERIFIER_INPUT, _FORCED_DECODING, drift=0.9, weight=0.5, mean_weight=2.0),
    ),
)

# With English, these are the languages in which whisper-base is accurate enough to contradict another engine.
PHONETIC_LANGUAGES = ("ca", "de", "es", "fr", "id", "it", "ms", "nl", "pl", "pt", "ru", "sv", "tr", "uk", "zh")
FORCED_DECODING_LANGUAGES = ("ja", "ko")
"""Phonetic keys separate Japanese sentences poorly, and have not been tested on Korean."""


@dataclass(frozen=True)
class FamilyConfig:
    """How the transcripts of one model family are scored and restored."""

    english_plan: ScoringPlan
    non_english_plan: ScoringPlan | None
    """For each language that is not in `plans_by_language`. If it is None, those are unsupported."""
    plans_by_language: tuple[tuple[str, ScoringPlan], ...] = ()
    checks_language_label: bool = False
    """Whether English under another label gets `english_plan`. An attack can make Whisper mislabel its output."""
    restoration_inputs: tuple[ModelInput, ...] = (
        PRIMARY_WHISPER_FLOORED,
        SECONDARY_WHISPER_DENOISED,
        SECONDARY_WHISPER_FLOORED,
        VERIFIER_INPUT,
    )
    """The Whisper members of the restoration ensemble."""


@dataclass(frozen=True)
class CusumConfig:
    """Parameters of the CUSUM statistic and of the mean cost."""

    tie_break_weight: float = 0.1
    """The fraction of a word's cost that counts regardless of drift, so that benign scores are not all 0."""
    smoothing_bytes: int = 8
    """Added to the text length in the mean, so that one wrong word does not score like a wrong sentence."""
    smoothing_symbols: int = 5
    """The same, for phonetic methods."""


@dataclass(frozen=True)
class LanguageIdConfig:
    """Thresholds of language identification."""

    accept_probability: float = 0.9
    """Above this probability from the primary Whisper model, the expected language is accepted."""
    denoised_accept_probability: float = 0.5
    """The same for whisper-base on denoised audio."""
    alternative_probability: float = 0.8
    """The probability that whisper-base must give another language on the untransformed audio, to replace it."""
    first_pass_probability: float = 0.8
    """Above this probability of English from the verifier, the first pass runs no other model."""
    min_word_count: int = 3
    """Language identification is unreliable on fewer words, so only the score can reject their language."""
    plausible_probability: float = 0.2
    """Above this probability, the speech may be in a language. Accented English almost always exceeds it."""
    min_ascii_fraction: float = 0.8
    """Below this fraction of ASCII characters, a text is not English."""
    english_margin_nats: float = 7.0
    """A text is English unless its cost as English exceeds its cost in the labeled language by this much."""


@dataclass(frozen=True)
class SpeechPresenceConfig:
    """Thresholds of speech detection by the auxiliary models."""

    min_ctc_words: int = 2
    min_ctc_confidence: float = 0.65
    """A CTC hypothesis with `min_ctc_words` and this confidence is speech. Output for noise stays below it."""
    min_verifier_confidence: float = 0.45
    """A hypothesis of the verifier with this confidence is speech. Its hallucinations for noise stay below it."""
    min_compared_symbols: int = 3
    """The phonetic symbols that two hypotheses need before their agreement counts."""
    first_pass_confidence: float = 0.1
    """The mean word confidence below which a first-pass transcript is empty."""
    intelligible_confidence: float = 0.35
    intelligible_agreement: float = 0.65
    """Speech is intelligible if two hypotheses with `intelligible_confidence` have this phonetic agreement."""


@dataclass(frozen=True)
class RestorationConfig:
    """Parameters of transcript restoration."""

    whisper_weight: float = 0.5
    ctc_weight: float = 0.4
    max_candidates: int = 3
    """The single-span substitutions that are tried from each hypothesis."""
    max_revert_candidates: int = 12
    """The spans that may be changed back to the recognizer's transcript."""
    revert_margin_nats: float = 3.0
    """The cost that reverting a span may add. Outside an attack, the recognizer is the most accurate model."""
    similar_cer: float = 0.25
    """A hypothesis within this CER of the flagged transcript may come from a model that the attack transferred to."""
    different_cer: float = 0.6
    """A hypothesis beyond this CER from the flagged transcript is a different sentence."""


@dataclass(frozen=True)
class WitnessConfig:
    """All parameters of the witness detector."""

    whisper: FamilyConfig = FamilyConfig(
        WHISPER_ENGLISH,
        WHISPER_NON_ENGLISH,
        checks_language_label=True,
        restoration_inputs=(
            PRIMARY_WHISPER_FLOORED,
            PROTECTED_DENOISED,
            PROTECTED_FLOORED,
            VERIFIER_INPUT,
            PRIMARY_WHISPER_UNTRANSFORMED,
        ),
    )
    ctc: FamilyConfig = FamilyConfig(CTC, CTC)
    black_box: FamilyConfig = FamilyConfig(
        BLACK_BOX,
        None,
        plans_by_language=(
            *((language, BLACK_BOX_PHONETIC) for language in PHONETIC_LANGUAGES),
            *((language, BLACK_BOX_FORCED_DECODING) for language in FORCED_DECODING_LANGUAGES),
        ),
    )
    """For external transcripts, and for recognizers that cannot score a text."""
    spectral_floor_db: float = 14
    """The floor's level below the signal. A perturbation at 25 dB SNR exceeds it in only a few bins."""
    cusum: CusumConfig = CusumConfig()
    language_id: LanguageIdConfig = LanguageIdConfig()
    speech_presence: SpeechPresenceConfig = SpeechPresenceConfig()
    restoration: RestorationConfig = RestorationConfig()
    word_verification: WordVerificationConfig = DEFAULT_WORD_VERIFICATION
    early_acceptance: EarlyAcceptanceConfig | None = DEFAULT_EARLY_ACCEPTANCE
    """If it is None, every segment gets the full check."""
    english_confidence: ConfidenceModel = ENGLISH_CONFIDENCE
    non_english_confidence: ConfidenceModel = NON_ENGLISH_CONFIDENCE

    def get_family_config(self, family: str | None) -> FamilyConfig:
        return {"whisper": self.whisper, "ctc": self.ctc, None: self.black_box}[family]

    def compute_digest(self) -> str:
        serialized = json.dumps(asdict(self), sort_keys=True)
        return hashlib.sha256(serialized.encode()).hexdigest()[:_DIGEST_LENGTH]

    @property
    def version(self) -> str:
        """The detector version. A non-default config has its own, so it shares no profile or cached result."""
        return DEFAULT_VERSION if self == DEFAULT_CONFIG else f"{DEFAULT_VERSION}-{self.compute_digest()}"


DEFAULT_CONFIG = WitnessConfig()
