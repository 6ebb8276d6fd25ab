"""The recognizer for any Whisper checkpoint in the Transformers format."""

import copy
import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from earguard.audio import SAMPLE_RATE, Audio
from earguard.backends.checkpoint import Checkpoint, WeightReader
from earguard.backends.selection import Backend
from earguard.backends.whisper_network import EncoderState, WhisperBackend
from earguard.dsp.softmax import compute_log_softmax
from earguard.errors import UsageError
from earguard.lazy import Lazy
from earguard.optional_dependencies import report_missing_pytorch
from earguard.recognizers.base import LossFunction, ModelFamily, Transcript, get_most_probable_language
from earguard.recognizers.details import TranscriptDetails
from earguard.recognizers.fingerprint import compute_checkpoint_fingerprint
from earguard.recognizers.whisper.features import WhisperFeatureExtractor
from earguard.recognizers.whisper.scoring import WhisperEncodedAudio
from earguard.recognizers.whisper.tokenizer import WhisperTokenizer

if TYPE_CHECKING:
    from earguard.backends.pytorch.quantization import ModelVariants

_MAX_ACRONYM_LENGTH = 3
_REFERENCE_TONE_AMPLITUDE = 0.1
_REFERENCE_TONE_HZ = 300
_REFERENCE_TONE_SAMPLES = SAMPLE_RATE // 4
_logger = logging.getLogger("earguard")


class WhisperRecognizer:
    """A Whisper model that reproduces Transformers' greedy decoding, scores transcripts and provides gradients."""

    family: ModelFamily = "whisper"
    is_thread_safe = True

    def __init__(self, checkpoint: Checkpoint, language: str | None, backend: Backend) -> None:
        self.name = checkpoint.name
        self.backend = backend
        self.weights = WeightReader(checkpoint, "model.")
        self.tokenizer = WhisperTokenizer(checkpoint, language)
        self.language = self.tokenizer.language
        config = checkpoint.read_json("config.json")
        if config.get("activation_function", "gelu") != "gelu":
            raise checkpoint.create_error(f"activation_function={config['activation_function']!r}; expected 'gelu'")
        self.hidden_size: int = config["d_model"]
        self.extract_features = WhisperFeatureExtractor.from_checkpoint(checkpoint)

        # A copy for another language shares these, whichever of the two loads them.
        prefixes = ("encoder.", "decoder.", *([] if config.get("tie_word_embeddings", True) else ["proj_out."]))
        self._fingerprint = Lazy(partial(compute_checkpoint_fingerprint, self.weights, prefixes))
        self._pytorch_models = Lazy(partial(_create_pytorch_models, checkpoint, backend.device))
        self.float_backend: WhisperBackend
        self.int8_backend: WhisperBackend
        if backend.is_onnx:
            from earguard.backends.onnx.whisper import OnnxWhisper

            self.float_backend = OnnxWhisper(self.weights, config, is_quantized=False)
            self.int8_backend = OnnxWhisper(self.weights, config, is_quantized=True)
        else:
            from earguard.backends.pytorch.whisper import PytorchWhisper

            self.float_backend = PytorchWhisper(self._pytorch_models.get_value().float32)
            self.int8_backend = PytorchWhisper(self._pytorch_models.get_value().int8)
        self._padding_state = Lazy(partial(_encode_padding, self.int8_backend, self.extract_features))

        if self.tokenizer.is_preset_to_translate:
            _logger.warning(
                "%s is configured to translate. It will transcribe, as a translation cannot be verified.", self.name
            )
        if self.tokenizer.is_preset_to_beam_search:
            _logger.warning(
                "%s is configured for beam search, but is decoded greedily. To check your decoder, use --transcript.",
                self.name,
            )

    @property
    def fingerprint(self) -> str:
        return self._fingerprint.get_value()

    @property
    def supported_languages(self) -> frozenset[str]:
        return self.tokenizer.supported_languages

    def preload_models(self) -> None:
        self.float_backend.load_weights()

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        return [self.transcribe_with_window(clip, 1.0) for clip in clips]

    def transcribe_with_draft(self, clip: Audio, draft: str) -> Transcript:
        return self.transcribe_with_window(clip, 1.0, draft)

    def transcribe_with_window(self, clip: Audio, scale: float, draft: str = "") -> Transcript:
        encoder_state = self.float_backend.encode(self.extract_features(clip, window_scale=scale))
        encoded_audio = WhisperEncodedAudio(self.float_backend, self.tokenizer, encoder_state, len(clip) / SAMPLE_RATE)
        language = self.language or get_most_probable_language(encoded_audio.compute_language_probabilities())
        draft_ids = self.tokenizer.encode(draft).token_ids
        token_ids, logits = encoded_audio.decode_tokens(language, self.tokenizer.max_token_count, draft_ids)
        # The statistics are those of OpenAI's decoder. The greedy token is the maximum of each row of `logits`.
        details = TranscriptDetails(
            avg_logprob=float(compute_log_softmax(logits).max(1).mean()),
            no_speech_prob=encoded_audio.compute_no_speech_probability(),
            tokens=tuple(token_id for token_id in token_ids if token_id < self.tokenizer.end_token_id),
        )
        return Transcript(self.tokenizer.decode(token_ids), language, logits=logits, details=details)

    def encode_audio(self, clip: Audio) -> WhisperEncodedAudio:
        """Encode only the frames of the clip, in int8. They attend to padding that is encoded once per model."""
        features = self.extract_features(clip, pad_to_segment=False)
        encoder_state = self.int8_backend.encode(features, self._padding_state.get_value())
        return WhisperEncodedAudio(self.int8_backend, self.tokenizer, encoder_state, len(clip) / SAMPLE_RATE)

    def create_loss(self, target: Transcript, *, smooth: bool = False) -> LossFunction:
        """Return the loss of `target`. `smooth` is ignored: the surrogate gradient helps only CTC models."""
        return self.create_windowed_loss(target, 1.0)

    def create_windowed_loss(self, target: Transcript, scale: float) -> LossFunction:
        models = self._pytorch_models.get_value()
        from earguard.recognizers.whisper.loss import WhisperLoss

        extract_features = partial(self.extract_features, window_scale=scale)
        return WhisperLoss(models, self.tokenizer, extract_features, target, detects_language=not self.language)

    def with_language(self, language: str) -> WhisperRecognizer:
        if language not in self.tokenizer.language_token_ids:
            raise UsageError(f"language={language!r} is not supported by {self.name}")
        recognizer = copy.copy(self)
        recognizer.language = language
        return recognizer

    def format_text(self, text: str) -> str:
        """Collapse whitespace, and convert uppercase text other than a short acronym to sentence case."""
        text = " ".join(text.split())
        if text.isupper() and len(text) > _MAX_ACRONYM_LENGTH:
            return text.capitalize()
        return text


def _encode_padding(backend: WhisperBackend, extract_features: WhisperFeatureExtractor) -> EncoderState:
    # The log-mel value of padding is relative to the loudest band, so a tone at the level of speech precedes it.
    radians_per_sample = 2 * np.pi * _REFERENCE_TONE_HZ / SAMPLE_RATE
    tone = _REFERENCE_TONE_AMPLITUDE * np.sin(np.arange(_REFERENCE_TONE_SAMPLES) * radians_per_sample)
    return backend.encode(extract_features(tone.astype(np.float32)), is_padding=True)


@report_missing_pytorch()
def _create_pytorch_models(checkpoint: Checkpoint, device: str) -> ModelVariants:
    from earguard.backends.pytorch.quantization import ModelVariants
    from earguard.backends.pytorch.whisper import load_whisper_model

    return ModelVariants(partial(load_whisper_model, checkpoint, device), device)
