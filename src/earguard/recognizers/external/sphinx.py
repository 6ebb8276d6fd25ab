"""The `sphinx` engine: PocketSphinx, which uses hidden Markov models over MFCCs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from earguard.audio import Audio
from earguard.audio.wav import to_pcm16
from earguard.errors import UsageError
from earguard.optional_dependencies import import_optional
from earguard.recognizers.base import Transcript
from earguard.recognizers.capabilities import validate_fixed_language
from earguard.recognizers.fingerprint import compute_file_fingerprint


class SphinxRecognizer:
    """PocketSphinx with its bundled US English model."""

    name = "sphinx"

    def __init__(self, model: str = "", language: str | None = None, device: str | None = None) -> None:
        if model:
            raise UsageError(f"sphinx takes no model, but got {model!r}; it uses the model bundled with PocketSphinx")
        self.language = validate_fixed_language("en", language, self.name)
        self._decoder: Any = import_optional("pocketsphinx", "sphinx").Decoder(loglevel="FATAL")
        self._default_window_s = self._decoder.config["wlen"]
        acoustic_model_directory = Path(self._decoder.config["hmm"])
        self.fingerprint = compute_file_fingerprint(acoustic_model_directory.iterdir())

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        return [self.transcribe_with_window(clip, 1.0) for clip in clips]

    def transcribe_with_window(self, clip: Audio, scale: float) -> Transcript:
        decoder = self._decoder
        decoder.config["wlen"] = self._default_window_s * scale
        # This also resets the noise estimate, which would otherwise carry over from the previous clip.
        decoder.reinit_feat()
        decoder.start_utt()
        decoder.process_raw(to_pcm16(clip).tobytes(), full_utt=True)
        decoder.end_utt()
        hypothesis = decoder.hyp()
        return Transcript(hypothesis.hypstr if hypothesis else "", "en")
