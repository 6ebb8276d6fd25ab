"""The description of one clip in a corpus."""

from dataclasses import dataclass

from earguard.errors import EarguardError

STDIN = "-"
"""The path that denotes standard input."""


@dataclass(frozen=True)
class Entry:
    """The path of a clip and its annotations, or an error."""

    path: str
    text: str | None = None
    """The ground-truth transcript."""
    transcript: str | None = None
    """The output of an external recognizer, to be verified."""
    target: str | None = None
    """The target transcript of an attack."""
    has_transcript_column: bool = False
    """Whether the manifest row has a `transcript` or `pred_text` value, even one that is read as `text`."""
    error: EarguardError | None = None
    """Why the clip cannot be read. It is stored instead of raised, so that the rest of a batch is processed."""
