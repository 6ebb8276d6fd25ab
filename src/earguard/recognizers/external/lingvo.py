"""The `lingvo` engine: a Lingvo speech model, as a black box."""

from collections.abc import Sequence
from pathlib import Path

from earguard.audio import Audio
from earguard.audio.wav import encode_wav
from earguard.errors import ModelError
from earguard.optional_dependencies import import_tensorflow
from earguard.recognizers.base import Transcript
from earguard.recognizers.fingerprint import compute_file_fingerprint

_GRAPH_FILENAME = "inference.pbtxt"


class LingvoRecognizer:
    """The exported inference graph and the checkpoint in `model_directory`. It always runs on the CPU."""

    def __init__(self, model_directory: str, language: str | None = None, device: str | None = None) -> None:
        self.name = f"lingvo:{model_directory}"
        self._output_language = language or "en"
        self.language: str | None = self._output_language
        predictor_module = import_tensorflow("lingvo.core.predictor", "lingvo")
        graph_path = Path(model_directory, _GRAPH_FILENAME)
        index_paths = list(Path(model_directory).glob("*.index"))
        if not graph_path.is_file() or len(index_paths) != 1:
            raise ModelError(f"{model_directory!r} must contain {_GRAPH_FILENAME} and exactly one checkpoint")
        checkpoint_prefix = index_paths[0].with_suffix("")
        try:
            self._predictor = predictor_module.Predictor(
                str(graph_path), checkpoint=str(checkpoint_prefix), device_type="cpu", clear_device_placement=True
            )
        except Exception as error:
            cause = str(error).strip().splitlines()[0]
            raise ModelError(f"cannot load {graph_path}: {cause}") from error
        if "wav" not in self._predictor.feed_keys or "hypotheses" not in self._predictor.fetch_keys:
            raise ModelError(f"{graph_path} is not a speech model: it needs the feed 'wav' and the fetch 'hypotheses'")
        self.fingerprint = compute_file_fingerprint([graph_path, *index_paths])

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        return [self._transcribe_clip(clip) for clip in clips]

    def _transcribe_clip(self, clip: Audio) -> Transcript:
        ranked_hypotheses = self._predictor.Run("hypotheses", wav=encode_wav(clip))
        text = ranked_hypotheses.flat[0].decode(errors="replace")
        return Transcript(text.strip(), self._output_language)
