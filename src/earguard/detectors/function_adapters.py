"""Adapters that turn a plain function into a detector or a purifier."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from earguard.audio import Audio
from earguard.detectors.base import Evidence, require_recognizer
from earguard.errors import ModelError
from earguard.function_binding import bind_by_name, list_parameter_names
from earguard.object_digest import get_object_name
from earguard.recognizers.base import Recognizer, Transcript
from earguard.recognizers.capabilities import RecognizerWrapper

_DETECTOR_PARAMETERS = ("heard", "recognizer")


class FunctionDetector:
    """A detector that calls `function(clip, heard, recognizer, rng)`. The function may omit any but the first."""

    reads_logits = True
    """The function may read `heard.logits`, which a benchmark's cached transcripts would otherwise lack."""

    def __init__(self, recognizer: Recognizer | None, device: str | None, *, function: Callable[..., Any]) -> None:
        self._name = get_object_name(function)
        uses_recognizer = "recognizer" in list_parameter_names(function)
        self._recognizer = _Float32Recognizer(require_recognizer(recognizer)) if uses_recognizer else None
        self._compute_score = bind_by_name(function, (*_DETECTOR_PARAMETERS, "rng"))

    def examine(self, clip: Audio, heard: Transcript, rng: np.random.Generator) -> Evidence:
        score = self._compute_score(clip.copy(), heard=heard, recognizer=self._recognizer, rng=rng)
        if isinstance(score, Evidence):
            return score
        try:
            return Evidence(float(score), heard.language)
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"the detector {self._name} returned {type(score).__name__}; expected a number or an Evidence"
            ) from error


class FunctionPurifier:
    """A purifier that calls `function(clip, rng)`. The function may omit `rng`."""

    def __init__(self, *, function: Callable[..., Any]) -> None:
        self._name = get_object_name(function)
        self._transform_clip = bind_by_name(function, ("rng",))

    def purify(self, clip: Audio, rng: np.random.Generator) -> Audio:
        output = self._transform_clip(clip, rng=rng)
        if np.ndim(output) != 1:
            raise ModelError(
                f"the purifier {self._name} returned {type(output).__name__} of shape {np.shape(output)}; expected "
                "shape (samples,). A function is a detector only if it has the parameter `heard` or `recognizer`"
            )
        return np.asarray(output, np.float32)


class _Float32Recognizer(RecognizerWrapper):
    """A recognizer that also transcribes float64 clips, which most NumPy and SciPy functions return."""

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        return self.wrapped.transcribe([np.ascontiguousarray(clip, np.float32) for clip in clips])


def select_adapter_class(function: Callable[..., Any]) -> type[FunctionDetector | FunctionPurifier]:
    """Return the detector adapter if `function` has the parameter `heard` or `recognizer`."""
    is_detector = any(name in _DETECTOR_PARAMETERS for name in list_parameter_names(function))
    return FunctionDetector if is_detector else FunctionPurifier
