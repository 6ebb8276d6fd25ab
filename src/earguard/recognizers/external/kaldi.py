"""The `kaldi` engine: Kaldi's nnet3 decoder, through Vosk."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from earguard.audio import SAMPLE_RATE, Audio
from earguard.audio.wav import to_pcm16
from earguard.errors import ModelError
from earguard.optional_dependencies import import_optional, report_missing_pytorch
from earguard.recognizers.base import LossFunction, Transcript
from earguard.recognizers.fingerprint import compute_file_fingerprint
from earguard.recognizers.kaldi.config import (
    ACOUSTIC_MODEL_PATH,
    DEFAULT_FRAME_LENGTH_MS,
    MFCC_CONFIG_PATH,
    read_options,
)

if TYPE_CHECKING:
    from earguard.recognizers.kaldi.loss import DifferentiableModel

_SILENT_LOG_LEVEL = -1


class KaldiRecognizer:
    """The Vosk model in `model_directory`. Dithering is disabled, so that decoding is deterministic.

    Vosk produces every transcript. PyTorch is imported, and the model files are parsed, only for the first loss.
    """

    def __init__(self, model_directory: str, language: str | None = None, device: str | None = None) -> None:
        self.name = f"kaldi:{model_directory}"
        self._model_directory = Path(model_directory).resolve()
        self._output_language = language or "en"
        self.language: str | None = self._output_language
        self._vosk = import_optional("vosk", "kaldi")
        for required_path in (ACOUSTIC_MODEL_PATH, MFCC_CONFIG_PATH):
            if not (self._model_directory / required_path).is_file():
                raise ModelError(f"{model_directory!r} is not a Vosk model directory: it has no {required_path}")
        self.fingerprint = compute_file_fingerprint([self._model_directory / ACOUSTIC_MODEL_PATH])
        self._models_by_window_scale = {1.0: self._load_model(1.0)}

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        return [self.transcribe_with_window(clip, 1.0) for clip in clips]

    def transcribe_with_window(self, clip: Audio, scale: float) -> Transcript:
        return Transcript(self._create_decoder(scale)(clip), self._output_language)

    def create_loss(self, target: Transcript, *, smooth: bool = False) -> LossFunction:
        return self.create_windowed_loss(target, 1.0)

    @report_missing_pytorch()
    def create_windowed_loss(self, target: Transcript, scale: float) -> LossFunction:
        from earguard.recognizers.kaldi.loss import AlignmentLoss  # Imports PyTorch.

        return AlignmentLoss(self._differentiable_model, target, scale, self._create_decoder(scale))

    @cached_property
    def _differentiable_model(self) -> DifferentiableModel:
        from earguard.recognizers.kaldi.loss import DifferentiableModel  # Imports PyTorch.

        return DifferentiableModel(self._model_directory)

    def _create_decoder(self, window_scale: float) -> Callable[[Audio], str]:
        """Return a function from a clip to its text.

        It keeps the graph states that it has expanded, so it is several times faster on similar clips. That cache
        grows and can reorder the beam search, so `transcribe` creates a decoder for each clip.
        """
        if window_scale not in self._models_by_window_scale:
            self._models_by_window_scale[window_scale] = self._load_model(window_scale)
        decoder = self._vosk.KaldiRecognizer(self._models_by_window_scale[window_scale], SAMPLE_RATE)

        def decode_clip(clip: Audio) -> str:
            decoder.AcceptWaveform(to_pcm16(clip).tobytes())
            return str(json.loads(decoder.FinalResult())["text"])

        return decode_clip

    def _load_model(self, window_scale: float) -> Any:
        """Load the model from an overlay directory, because Vosk reads the frame length only from a file."""
        self._vosk.SetLogLevel(_SILENT_LOG_LEVEL)
        with TemporaryDirectory() as overlay_directory:
            self._write_overlay(Path(overlay_directory), self._build_mfcc_config(window_scale))
            try:
                return self._vosk.Model(model_path=overlay_directory)
            except Exception as error:
                raise ModelError(f"Vosk cannot load the model in {self._model_directory}") from error

    def _build_mfcc_config(self, window_scale: float) -> str:
        """Append overrides to the model's MFCC config. In Kaldi, the last occurrence of an option takes effect."""
        config_path = self._model_directory / MFCC_CONFIG_PATH
        frame_length_ms = float(read_options(config_path).get("frame_length", DEFAULT_FRAME_LENGTH_MS))
        return f"{config_path.read_text()}\n--frame-length={window_scale * frame_length_ms}\n--dither=0\n"

    def _write_overlay(self, overlay_directory: Path, mfcc_config: str) -> None:
        """Write `mfcc_config` into `overlay_directory`, with symbolic links to every other file of the model."""
        (overlay_directory / MFCC_CONFIG_PATH.parent).mkdir()
        (overlay_directory / MFCC_CONFIG_PATH).write_text(mfcc_config)
        config_directory = self._model_directory / MFCC_CONFIG_PATH.parent
        for path in (*self._model_directory.iterdir(), *config_directory.iterdir()):
            link_path = overlay_directory / path.relative_to(self._model_directory)
            if not link_path.exists():
                link_path.symlink_to(path)
