"""The verifier as a scoring model, which shares the decoder of a loaded whisper-base."""

import hashlib
from pathlib import Path
from weakref import WeakKeyDictionary

from earguard.audio import SAMPLE_RATE, Audio
from earguard.backends.whisper_network import WhisperBackend
from earguard.errors import ModelError
from earguard.recognizers.fingerprint import compute_file_fingerprint
from earguard.recognizers.whisper.recognizer import WhisperRecognizer
from earguard.recognizers.whisper.scoring import WhisperEncodedAudio
from earguard.verifier.features import compute_features, compute_mel_power, normalize_level, pad_waveform
from earguard.verifier.weights import find_weights_file, load_weights, validate_weights

_ENCODER_PREFIX = "encoder."
_backend_cache: WeakKeyDictionary[WhisperBackend, dict[str, WhisperBackend]] = WeakKeyDictionary()
"""By the backend of whisper-base, and then by the fingerprint of the weights file."""


class VerifierScorer:
    """Encodes a clip with the verifier, for decoding and scoring with whisper-base's decoder.

    Args:
        base: A loaded whisper-base. It is not modified.
        path: A weights file, or the output directory of `earguard train verifier`.
    """

    def __init__(self, base: WhisperRecognizer, path: Path) -> None:
        self._tokenizer = base.tokenizer
        self.supported_languages = base.supported_languages
        self.path = find_weights_file(path)
        if not self.path.is_file():
            raise ModelError(f"the verifier's weights file {self.path} does not exist")
        self.fingerprint = compute_file_fingerprint([self.path])
        backends = _backend_cache.setdefault(base.int8_backend, {})
        if self.fingerprint not in backends:
            backends[self.fingerprint] = _create_backend(base, self.path)
        self._backend = backends[self.fingerprint]
        self._latest_encoding: tuple[bytes, WhisperEncodedAudio] | None = None

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text).token_ids)

    def encode_audio(self, clip: Audio) -> WhisperEncodedAudio:
        """Encode a clip of up to 30 s. The latest result is kept, because a first pass and a check share it."""
        digest = hashlib.sha256(clip.tobytes()).digest()
        latest_encoding = self._latest_encoding
        if latest_encoding is None or latest_encoding[0] != digest:
            latest_encoding = self._latest_encoding = digest, self._run_encoder(clip)
        return latest_encoding[1]

    def _run_encoder(self, clip: Audio) -> WhisperEncodedAudio:
        features = compute_features(compute_mel_power(normalize_level(*pad_waveform(clip))))[0]
        return WhisperEncodedAudio(
            self._backend, self._tokenizer, self._backend.encode(features), len(clip) / SAMPLE_RATE
        )


def _create_backend(base: WhisperRecognizer, path: Path) -> WhisperBackend:
    weights = load_weights(path, "numpy")
    shapes = base.weights.get_shapes()
    encoder_names = [name for name in shapes if name.startswith(_ENCODER_PREFIX)]
    validate_weights(weights, {name.removeprefix(_ENCODER_PREFIX): shapes[name] for name in encoder_names})
    return base.int8_backend.with_encoder_weights(weights)
