"""The `python` engine: a user-defined recognizer or function."""

from collections.abc import Callable, Sequence

from earguard.audio import Audio
from earguard.errors import ModelError
from earguard.recognizers.base import Recognizer, Transcript
from earguard.registry import import_user_object


def load_python_recognizer(target: str, language: str | None = None, device: str | None = None) -> Recognizer:
    """Import a user-defined recognizer.

    Args:
        target: `module:object`. The object is a recognizer, a recognizer class that takes no arguments, or a function
            from samples to text.
        language: The output language of a function. The default is English.
        device: Unused.

    Raises:
        ModelError: `target` cannot be imported, or is none of those.
    """
    user_object = import_user_object(target)
    if isinstance(user_object, type):
        user_object = user_object()
    if isinstance(user_object, Recognizer):
        return user_object
    if not callable(user_object):
        raise ModelError(f"{target!r} is neither a recognizer nor a function")
    return CallableRecognizer(f"python:{target}", user_object, language or "en")


class CallableRecognizer:
    """An adapter for a function from samples to text."""

    def __init__(self, name: str, function: Callable[[Audio], object], language: str) -> None:
        self.name = name
        self.fingerprint = name
        self.language: str | None = language
        self._output_language = language
        self._function = function

    def transcribe(self, clips: Sequence[Audio]) -> list[Transcript]:
        return [self._transcribe_clip(clip) for clip in clips]

    def _transcribe_clip(self, clip: Audio) -> Transcript:
        # The function gets a copy, so that the detector analyzes its input even if it modifies the array.
        text = self._function(clip.copy())
        if not isinstance(text, str):
            raise ModelError(f"{self.name} returned {type(text).__name__}; expected str")
        return Transcript(text.strip(), self._output_language)
