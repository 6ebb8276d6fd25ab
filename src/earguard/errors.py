"""The exception hierarchy for expected failures."""


class EarguardError(Exception):
    """Base class of the errors that a user can correct.

    Attributes:
        code: A stable identifier for JSON output and HTTP responses. Unlike the message, it is public API.
    """

    code = "error"


class NotFoundError(EarguardError):
    """An input does not exist or cannot be opened."""

    code = "not_found"


class AudioError(EarguardError):
    """An input is not audio, or is corrupt."""

    code = "bad_audio"


class LimitError(EarguardError):
    """An input exceeds a documented limit."""

    code = "over_limit"


class ManifestError(EarguardError):
    """A manifest cannot be parsed."""

    code = "bad_manifest"


class ModelError(EarguardError):
    """A model cannot be loaded."""

    code = "bad_model"


class ProfileError(EarguardError):
    """A calibration profile is invalid, or does not match the recognizer or the detector."""

    code = "bad_profile"


class RemoteError(EarguardError):
    """A remote recognizer is unreachable, timed out or returned an error."""

    code = "remote"


class BusyError(EarguardError):
    """The server's request queue is full."""

    code = "busy"


class UsageError(EarguardError):
    """An argument, or a combination of arguments, is invalid."""

    code = "usage"
