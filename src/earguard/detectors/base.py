"""The detector protocol, its optional capabilities, and the data that they return."""

from collections.abc import Callable, Iterable, Set
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from earguard.audio import Audio
from earguard.errors import UsageError
from earguard.object_digest import compute_object_digest, compute_source_digest
from earguard.recognizers.base import LossFunction, Recognizer, Transcript
from earguard.recognizers.capabilities import require_gradients, require_scorer

if TYPE_CHECKING:
    from torch import Tensor

    from earguard.audio.segments import Segment
    from earguard.audio.video import VideoReader

type MissingInput = Literal["video", "face"]


@dataclass(frozen=True)
class Evidence:
    """A detector's result for one segment."""

    score: float
    """The anomaly score; higher is more suspicious. It is rounded to three decimals, and calibrated by a profile."""
    language: str
    _: KW_ONLY
    is_supported: bool = True
    """False if the detector cannot score this segment, for example because of its language."""
    is_language_mismatch: bool = False
    """Whether `language`, which is the spoken one, differs from that of the transcript."""
    second_pass_text: str | None = None
    """The transcript of a second decoding pass, if the detector ran one."""
    missing_input: MissingInput | None = None
    """Why `is_supported` is False, if the detector requires a video of the speaker."""


@dataclass(frozen=True)
class RestoredTranscript:
    """A detector's estimate of the words that were spoken."""

    text: str
    times_s: NDArray[np.float64] | None = None
    """The start and end of each word in seconds, shape (words, 2); None if they are unknown."""


@dataclass(frozen=True)
class WordEvidence:
    """A detector's result for one word. Times are in seconds from the start of the segment."""

    start_s: float
    end_s: float
    confidence: float | None = None
    """The probability that the word is correct."""
    is_contradicted: bool = False
    """Whether the audio clearly supports an alternative to the word, or a missing word after it."""
    is_disputed: bool = False
    """Whether an alternative leads, but by too little to contradict the word."""


@dataclass(frozen=True)
class WordVerification:
    """The result of verifying each word of one segment."""

    words: tuple[WordEvidence, ...]
    """Parallel to `split_words(transcript)`."""
    score: float = 0.0
    """The highest word score: the evidence against a word beyond what an accurate engine's words have, or 0."""
    correction: RestoredTranscript | None = None
    """The transcript with only its contradicted words replaced. None if there are none."""
    has_support: bool = True
    """False if no independent model decodes anything similar to the transcript, and they agree on nothing else."""
    is_refuted: bool = False
    """Whether the models agree on an unrelated text. Every word is then contradicted, and there is no `correction`."""


@runtime_checkable
class Detector(Protocol):
    """An attack detector, constructed as `Detector(recognizer, device, **options)`.

    `recognizer` is None when external transcripts are checked. The options are the keyword-only parameters of the
    class. An optional `version` attribute must change whenever the scores do, which invalidates fitted profiles.
    """

    def examine(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> Evidence:
        """Score the transcript of one segment.

        Args:
            clip: Mono 16 kHz samples, 30 s at most.
            heard: The transcript. For an external transcript, its language is empty unless the caller gave one.
            rng: The only source of randomness that the detector may use.
        """
        ...


class SegmentAnalysis:
    """The evidence for one segment, and the expensive steps that the pipeline runs only on demand.

    A subclass keeps the intermediate results that those steps reuse. It is discarded after its segment.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    def detect_speech(self, min_confidence: float) -> bool | None:
        """Return whether the segment has speech, or None to leave the decision to the VAD.

        It is called only if the VAD is inconclusive. `min_confidence` is the required confidence, from 0 to 1.
        """
        return None

    def verify_words(self, critical_words: Set[str], threshold: float) -> WordVerification | None:
        """Test each word of a scored transcript, or return None if the detector cannot.

        Args:
            critical_words: The user's additions to the default critical words, in lowercase spoken form.
            threshold: The word score above which a word is contradicted. It may be infinite.
        """
        return None

    def restore_transcript(self) -> RestoredTranscript:
        """Estimate the spoken words. It is called only for a flagged or muted segment."""
        return RestoredTranscript("")


class AcceptedSegmentAnalysis(SegmentAnalysis):
    """A transcript that was accepted without an anomaly score. Its score is 0."""

    def __init__(self, language: str, verification: WordVerification) -> None:
        super().__init__(Evidence(0.0, language))
        self._verification = verification

    def verify_words(self, critical_words: Set[str], threshold: float) -> WordVerification:
        return self._verification


@runtime_checkable
class SupportsEarlyAcceptance(Protocol):
    """A detector with a cheap test for transcripts that are clearly correct."""

    def screen_segment(
        self, clip: Audio, heard: Transcript, rng: np.random.Generator, critical_words: Set[str]
    ) -> SegmentAnalysis:
        """Return an `AcceptedSegmentAnalysis`, or else the result of `analyze_segment`.

        The pipeline calls it for a segment that clearly has speech, and never during calibration.
        """
        ...


@runtime_checkable
class SupportsSegmentAnalysis(Protocol):
    """A detector that restores transcripts or detects speech. The pipeline calls this instead of `examine`."""

    def analyze_segment(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> SegmentAnalysis:
        """Score one segment. The arguments are those of `Detector.examine`."""
        ...


@runtime_checkable
class SupportsSpeechDetection(Protocol):
    """A detector whose analyses implement `detect_speech`, which an adaptive muting attack must then defeat."""

    detects_speech: bool


@runtime_checkable
class SupportsFirstPass(Protocol):
    """A detector that transcribes by itself.

    The pipeline uses it to find speech that a transcript omits, and to split an external transcript into segments.
    """

    @property
    def has_better_language_id(self) -> bool:
        """Whether the detector is known to identify languages more accurately than the protected recognizer."""
        ...

    def transcribe_first_pass(self, clip: Audio, rng: np.random.Generator) -> Transcript:
        """Return a fast, approximate transcript and its language. The text is empty if there is no speech."""
        ...

    def transcribe_intelligible_speech(self, clip: Audio, rng: np.random.Generator) -> Transcript:
        """Return a more accurate transcript and its language. The text is empty unless two models agree on it."""
        ...

    def filter_plausible_languages(self, clip: Audio, languages: Iterable[str], rng: np.random.Generator) -> set[str]:
        """Return those of `languages` that may be spoken, which the recognizer may then be forced to decode."""
        ...


@runtime_checkable
class SupportsLanguageList(Protocol):
    """A detector that can verify only some languages."""

    supported_languages: frozenset[str]


type VideoScorer = Callable[[Segment, Transcript], Evidence]


@runtime_checkable
class SupportsVideo(Protocol):
    """A detector that compares the audio with the video of the same file."""

    def create_video_scorer(self, video: VideoReader) -> VideoScorer:
        """Return the function that replaces `examine` for one recording. It receives the segments in time order."""
        ...


type AdaptiveLoss = Callable[[Tensor, Tensor, np.random.Generator], Tensor]
"""Maps a waveform, the recognizer's logits for it and an RNG to a scalar on about the scale of the recognizer loss."""


@runtime_checkable
class SupportsAdaptiveLoss(Protocol):
    """A detector that provides the loss for an adaptive attack on itself."""

    def create_adaptive_loss(self, target: Transcript, threshold: float) -> AdaptiveLoss:
        """Return a loss that is low when `target` scores below `threshold`."""
        ...


def analyze_segment(detector: Detector, clip: Audio, heard: Transcript, rng: np.random.Generator) -> SegmentAnalysis:
    """Run any detector on one segment."""
    if isinstance(detector, SupportsSegmentAnalysis):
        return detector.analyze_segment(clip, heard, rng)
    return SegmentAnalysis(detector.examine(clip, heard, rng))


def has_speech_detection(detector: Detector) -> bool:
    return isinstance(detector, SupportsSpeechDetection) and detector.detects_speech


def get_version(method: object) -> str:
    """Return the `version` of a detector or purifier.

    Without one, return a digest of its source file, so that any edit invalidates its profiles and cached results.
    A class without a source file, as in a notebook, gets a digest of its code.
    """
    if version := getattr(method, "version", None):
        return str(version)
    return compute_source_digest(type(method)) or compute_object_digest(type(method))


def require_recognizer(recognizer: Recognizer | None) -> Recognizer:
    if recognizer is None:
        raise UsageError("this detector runs the recognizer, so it cannot check an external transcript")
    return recognizer


def create_target_loss(recognizer: Recognizer, target: Transcript) -> LossFunction:
    """Return the recognizer's loss for `target`, which may be in the alphabet and letter case of another model."""
    required_by = "an adaptive attack"
    gradients = require_gradients(recognizer, required_by)
    text = require_scorer(recognizer, required_by).format_text(target.text)
    return gradients.create_loss(Transcript(text, target.language), smooth=True)
