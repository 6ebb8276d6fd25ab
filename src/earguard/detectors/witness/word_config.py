"""The parameters of word verification: the contrastive tests and the confidence models, tuned on the dev sets."""

import math
from dataclasses import dataclass, replace

from earguard.detectors.witness.model_inputs import (
    BASE_WHISPER_DENOISED,
    CTC_DENOISED,
    PRIMARY_WHISPER_FLOORED,
    SECONDARY_WHISPER_DENOISED,
    VERIFIER_INPUT,
    ModelInput,
)


@dataclass(frozen=True)
class LeadTerm:
    """One model's weight in a contrastive test."""

    input: ModelInput
    weight: float


@dataclass(frozen=True)
class ContrastiveTest:
    """A threshold on a weighted sum of leads. A lead is the transcript's cost minus an alternative's, in nats."""

    terms: tuple[LeadTerm, ...]
    critical_threshold: float
    """The weighted lead above which a change of one critical word contradicts the transcript."""
    ordinary_threshold: float
    """The same, for any other word."""
    threshold_per_extra_word: float
    """Added for each further word of an edit. On difficult audio all models prefer some long, wrong phrase."""
    threshold_per_extra_token: float = 0.0
    """Added for each token beyond one per word in an ordinary edit, because Whisper misspells rare names."""
    min_phonetic_distance: int = 0
    """An ordinary edit that changes fewer phonetic symbols is not tested."""
    min_critical_gate_lead: float = -math.inf
    """Below this lead under the first term, a critical edit is not scored by the other terms."""
    min_ordinary_gate_lead: float = -math.inf
    """The same, for other edits."""
    source: ModelInput | None = None
    """If set, only the alternatives from this model's hypothesis are tested."""
    max_word_threshold: float = math.inf
    """The test is skipped above this word threshold of the profile, and therefore in calibration if it is finite."""

    def compute_threshold(self, word_count: int, extra_token_count: int, *, is_critical: bool) -> float:
        """Return the weighted lead above which an edit of `word_count` words contradicts the transcript."""
        threshold = self.critical_threshold
        if not is_critical:
            threshold = self.ordinary_threshold + self.threshold_per_extra_token * extra_token_count
        return threshold + self.threshold_per_extra_word * (word_count - 1)


ENSEMBLE_TEST = ContrastiveTest(
    terms=(
        LeadTerm(CTC_DENOISED, 0.2),
        LeadTerm(SECONDARY_WHISPER_DENOISED, 1.0),
        LeadTerm(PRIMARY_WHISPER_FLOORED, 0.5),
        LeadTerm(VERIFIER_INPUT, 0.5),
    ),
    critical_threshold=7.0,
    ordinary_threshold=29.0,
    threshold_per_extra_word=10.5,
    min_critical_gate_lead=-6.0,
    # The CTC model has no language model, so this also protects rare names.
    min_ordinary_gate_lead=20.0,
)
PHRASE_TEST = replace(
    ENSEMBLE_TEST,
    critical_threshold=36.0,
    ordinary_threshold=36.0,
    threshold_per_extra_word=2.0,
    min_critical_gate_lead=ENSEMBLE_TEST.min_ordinary_gate_lead,
    max_word_threshold=4.0,
)
"""Finds a garbled phrase that sounds like the real one. A weak engine outputs those on benign speech."""
VERIFIER_TEST = ContrastiveTest(
    terms=(LeadTerm(VERIFIER_INPUT, 1.0),),
    critical_threshold=4.5,
    ordinary_threshold=10.0,
    threshold_per_extra_word=8.0,
    threshold_per_extra_token=8.0,
    min_phonetic_distance=3,
    source=VERIFIER_INPUT,
)
"""An adaptive attack can move the other models' leads by any amount, so no other model can outvote this test."""
NON_ENGLISH_TEST = ContrastiveTest(
    terms=(LeadTerm(BASE_WHISPER_DENOISED, 1.0),),
    critical_threshold=4.0,
    ordinary_threshold=8.5,
    threshold_per_extra_word=4.0,
    min_phonetic_distance=3,
)
NON_ENGLISH_VERIFIER_TEST = replace(VERIFIER_TEST, critical_threshold=6.0, ordinary_threshold=14.0)


@dataclass(frozen=True)
class SupportConfig:
    """Thresholds on the phonetic agreement of a transcript with a hypothesis. Unrelated texts have 0.4."""

    min_agreement: float = 0.45
    """The agreement that an English transcript needs with some unprotected model."""
    min_non_english_agreement: float = 0.55
    """Higher, because the score detects fewer wrong sentences without the CTC model."""
    min_symbol_count: int = 8
    """A text with fewer phonetic symbols is too short for a comparison."""
    min_non_english_symbol_count: int = 5
    """Lower, because some scripts omit vowels. It applies to the longer of the text and the shortest hypothesis."""
    max_omitted_fraction: float = 0.2
    """Outside English, the part of the shortest hypothesis that a transcript may lack, if above `min_symbol_count`."""
    max_veto_agreement: float = 0.55
    min_veto_confidence: float = 0.4
    """The verifier vetoes a transcript below `max_veto_agreement`, if its hypothesis has this mean word confidence."""
    veto_cost_per_symbol: float = 1.3
    """It also does so at any confidence if the transcript costs more nats than this. Dev references reach 1.2."""
    long_text_symbol_count: int = 100
    omission_ratio: float = 0.65
    """A hypothesis below this fraction of a long text's length is no veto, because Whisper omits sentences."""


@dataclass(frozen=True)
class WordVerificationConfig:
    """Parameters of word verification. A word is contradicted if any one test of its language contradicts it."""

    english_tests: tuple[ContrastiveTest, ...] = (VERIFIER_TEST, ENSEMBLE_TEST, PHRASE_TEST)
    non_english_tests: tuple[ContrastiveTest, ...] = (NON_ENGLISH_VERIFIER_TEST, NON_ENGLISH_TEST)
    max_alternatives: int = 64
    """The most edits that one test scores in a segment, critical ones first. The words of the others are uncertain."""
    support: SupportConfig = SupportConfig()

    def get_tests(self, language: str) -> tuple[ContrastiveTest, ...]:
        return self.english_tests if language == "en" else self.non_english_tests


DEFAULT_WORD_VERIFICATION = WordVerificationConfig()


@dataclass(frozen=True)
class ConfidenceTerm:
    """One model's coefficients in the logistic regression of a word's confidence."""

    input: ModelInput
    agreement: float
    """Applies if the model's hypothesis has the word."""
    agreeing_confidence: float
    """Multiplies the model's probability of the word, if its hypothesis has it."""
    disagreeing_confidence: float
    """Multiplies the model's mean probability of the words that its hypothesis has instead."""


@dataclass(frozen=True)
class ConfidenceModel:
    """A logistic regression that was fitted to the words that whisper-base outputs on the dev sets."""

    intercept: float
    terms: tuple[ConfidenceTerm, ...]


ENGLISH_CONFIDENCE = ConfidenceModel(
    intercept=-0.67,
    terms=(
        ConfidenceTerm(
            SECONDARY_WHISPER_DENOISED, agreement=-0.1, agreeing_confidence=2.99, disagreeing_confidence=-0.04
        ),
        ConfidenceTerm(
            PRIMARY_WHISPER_FLOORED, agreement=-0.07, agreeing_confidence=0.97, disagreeing_confidence=-0.19
        ),
        ConfidenceTerm(CTC_DENOISED, agreement=0.98, agreeing_confidence=1.49, disagreeing_confidence=-0.42),
    ),
)
NON_ENGLISH_CONFIDENCE = ConfidenceModel(
    intercept=-2.4,
    terms=(
        ConfidenceTerm(
            SECONDARY_WHISPER_DENOISED, agreement=0.77, agreeing_confidence=2.98, disagreeing_confidence=1.6
        ),
        ConfidenceTerm(PRIMARY_WHISPER_FLOORED, agreement=0.19, agreeing_confidence=1.22, disagreeing_confidence=-0.31),
    ),
)


@dataclass(frozen=True)
class EarlyAcceptanceConfig:
    """What the verifier and the primary Whisper model must decode, for the other models to be skipped.

    In addition, neither hypothesis may differ from the transcript in a critical word.
    """

    min_english_probability: float = 0.5
    min_verifier_agreement: float = 0.8
    """The phonetic agreement of the verifier's hypothesis with the transcript."""
    max_lead: float = 4.5
    """The largest lead of any edit in that hypothesis, in nats."""
    min_whisper_agreement: float = 0.65
    max_edit_word_count: int = 3
    """The longest edit in either hypothesis. Agreement alone would overlook one phrase in a long segment."""
    confidence: ConfidenceModel = ConfidenceModel(
        intercept=1.34,
        terms=(
            ConfidenceTerm(VERIFIER_INPUT, agreement=-0.73, agreeing_confidence=2.08, disagreeing_confidence=-1.46),
            ConfidenceTerm(
                PRIMARY_WHISPER_FLOORED, agreement=0.66, agreeing_confidence=1.26, disagreeing_confidence=0.06
            ),
        ),
    )


DEFAULT_EARLY_ACCEPTANCE = EarlyAcceptanceConfig()
