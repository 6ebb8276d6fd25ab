"""The recognizer protocol, its optional capabilities, and the data that they exchange.

Only `Recognizer` is required. An engine gains a capability by implementing that protocol's members, and
`earguard.recognizers.capabilities` resolves them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from earguard.audio import Audio
from earguard.recognizers.details import TranscriptDetails

if TYPE_CHECKING:
    from torch import Tensor

MAX_SEGMENT_CHARACTERS = 5_000
"""The longest transcript that is accepted for one segment of up to 30 s."""

type ModelFamily = Literal["whisper", "ctc"]


@dataclass(frozen=True)
class Transcript:
    """A recognizer's output for one clip."""

    text: str
    language: str
    logits: NDArray[np.float32] | None = field(default=None, kw_only=True, compare=False, repr=False)
    """Shape (frames or tokens, vocabulary), if the engine exposes them."""
    details: TranscriptDetails | None = field(default=None, kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class ScoredHypothesis(Transcript):
    """A transcript with per-word confidences."""

    confidence: NDArray[np.float64]
    """The model's probability for each word, shape (words,). It is 0 for a word in a repetition loop."""


@dataclass(frozen=True)
class LossOutput:
    """The losses of a target text for a batch of waveforms. Gradients flow to the waveforms."""

    nll: Tensor
    """The negative log-likelihood of the target, shape (clips,)."""
    loss: Tensor
    """The loss that reaches the target in the fewest steps for this model family, shape (clips,)."""
    matches_target: list[bool]
    """Whether greedy decoding outputs the target, for each clip."""
    logits: Tensor
    """Shape (clips, frames or tokens, vocabulary)."""
    is_stochastic: bool = False
    """Whether `loss` is a random sample, so that a single value is a poor measure of progress."""


type LossFunction = Callable[[Tensor], LossOutput]
"""Maps waveforms of shape (clips, samples) to their losses."""


@runtime_checkable
class Recognizer(Protocol):
    """A speech-to-text engine."""

    name: str
    language: str | None
    """The fixed output language, or None if the engine detects the language of each clip."""

    @property
    def fingerprint(self) -> str:
        """Identifies the weights, independently of their name and path."""
        ...

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        """Decode mono 16 kHz clips of up to 30 s greedily. Batching must not change any transcript."""
        ...


class EncodedAudio(Protocol):
    """The encoder output for one clip, which can be decoded and scored repeatedly."""

    def decode_greedy(self, language: str, draft: str = "") -> ScoredHypothesis:
        """Decode the clip. `draft` is a speculative-decoding hint, which affects only speed and rounding."""
        ...

    def compute_word_costs(self, transcript: Transcript) -> NDArray[np.float64]:
        """Return the log-likelihood ratio of the best alternative to each word, in nats.

        Returns:
            An array of shape (words + 1,). The last element is the cost of ending the text.
        """
        ...

    def align_words(self, transcript: Transcript) -> NDArray[np.float64]:
        """Return the start and end of each word in seconds, shape (words, 2)."""
        ...


class WhisperEncoding(EncodedAudio, Protocol):
    """The encoder output of a Whisper model, which also identifies the language."""

    def compute_language_probabilities(self) -> dict[str, float]:
        """Return the probability of each language code."""
        ...


@runtime_checkable
class Scorer(Recognizer, Protocol):
    """A recognizer that can score an arbitrary text against a clip."""

    family: ModelFamily
    """Determines the scale of the word costs. A "whisper" model must implement `WhisperScorer`."""

    def encode_audio(self, clip: Audio) -> EncodedAudio:
        """Encode a clip of up to 30 s. Unlike `transcribe`, it may approximate, as by int8."""
        ...

    def format_text(self, text: str) -> str:
        """Convert `text` to the alphabet and letter case of this recognizer."""
        ...


@runtime_checkable
class WhisperScorer(Scorer, Protocol):
    """A scorer of the "whisper" family."""

    hidden_size: int
    """The model dimension, which identifies the base model of a fine-tuned checkpoint."""

    def encode_audio(self, clip: Audio) -> WhisperEncoding: ...


@runtime_checkable
class Differentiable(Protocol):
    """A recognizer that provides gradients with respect to the waveform."""

    def create_loss(self, target: Transcript, *, smooth: bool = False) -> LossFunction:
        """Return the loss function of `target`, for waveforms that change little between calls.

        It may compute gradients in bfloat16, so only `transcribe` decides whether an attack succeeded.

        Args:
            target: The transcript to force.
            smooth: Allow a surrogate gradient that lowers the loss in fewer steps.
        """
        ...


@runtime_checkable
class SupportsWindowScaling(Protocol):
    """A recognizer whose STFT window length can be changed."""

    def transcribe_with_window(self, clip: Audio, scale: float) -> Transcript:
        """Transcribe with an analysis window of `scale` times the default length, and the default hop."""
        ...


@runtime_checkable
class SupportsWindowedLoss(Protocol):
    """A recognizer that provides gradients under a scaled STFT window."""

    def create_windowed_loss(self, target: Transcript, scale: float) -> LossFunction:
        """Return the loss function of `target` with an analysis window of `scale` times the default length."""
        ...


@runtime_checkable
class SupportsFrameLogits(Protocol):
    """A recognizer that outputs logits for each frame. Its transcripts carry them too."""

    def compute_logits(self, waveforms: Tensor) -> Tensor:
        """Map waveforms of shape (clips, samples) to logits of shape (clips, frames, vocabulary)."""
        ...


@runtime_checkable
class SupportsSpeculativeDecoding(Protocol):
    """An autoregressive recognizer that can verify several tokens of a draft in one decoder pass."""

    def transcribe_with_draft(self, clip: Audio, draft: str) -> Transcript:
        """Return the transcript of `transcribe`. `draft` affects only speed and rounding."""
        ...


@runtime_checkable
class SupportsPreloading(Protocol):
    """A recognizer or a detector that loads its weights on first use."""

    def preload_models(self) -> None:
        """Load now all the weights that transcription, or detection, may need."""
        ...


@runtime_checkable
class Multilingual(Protocol):
    """A recognizer whose output language can be forced."""

    def with_language(self, language: str) -> Recognizer:
        """Return a recognizer that shares these weights and outputs only `language`."""
        ...


@runtime_checkable
class SupportsAudioPreprocessing(Protocol):
    """A recognizer that receives a lossy conversion of the audio, such as 16-bit PCM."""

    def preprocess_audio(self, clip: Audio) -> Audio:
        """Return the samples that the engine receives, so that the detector analyzes the same signal."""
        ...


@runtime_checkable
class SupportsStepLimit(Protocol):
    """A recognizer whose loss surface requires small attack steps."""

    min_step_snr_db: float
    """Each step of a gradient attack stays at least this many dB below the clip."""


def get_most_probable_language(probabilities: Mapping[str, float]) -> str:
    return max(probabilities, key=probabilities.__getitem__)
